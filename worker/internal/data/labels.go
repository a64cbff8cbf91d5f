package data

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/worker/internal/data/cell"
	"github.com/polaunch/polaunch/worker/internal/data/csvfile"
)

const (
	maxClasses = 1 << 16
	// Past this many classes, labels with fractions are measurements whatever the config says.
	maxFractions = 32
	// Up to this many whole numbers are classes however their rows are shared.
	fewClasses = 10
)

// missingLabel spares the words that name a class as often as a gap, as None does among disorders.
func missingLabel(text string) bool {
	return cell.Missing(text) && !slices.Contains([]string{"none", "nil", "-"}, strings.ToLower(text))
}

// class is one label, and how it was met.
type class struct {
	name    string
	value   float64 // NaN unless it is a number
	place   string  // of its first sample
	samples int
}

// labelProfile sums up the training table's labels.
type labelProfile struct {
	byText  map[string]*class // the first maxClasses and one more
	numbers moments
	rows    int
	// quantities are the labels that have the first one's unit, such as 12.5 kg, read with a decimal point and with a decimal comma.
	quantities [2]moments
	unit       string
}

func (p *labelProfile) add(t table, at int) error {
	value, err := t.Number(at)
	if p.rows++; math.Abs(value) <= math.MaxFloat32 {
		p.numbers.add(value)
	} else {
		p.addQuantity(t.Cell(at))
	}
	if c := p.byText[t.Cell(at)]; c != nil {
		c.samples++
	} else if err == nil && len(p.byText) <= maxClasses {
		var text string
		text, err = t.Text(at)
		place := strings.TrimSuffix(t.Errorf(at, "").Error(), ": ")
		p.byText[strings.Clone(t.Cell(at))] = &class{strings.Clone(canonical(text)), value, place, 1}
	}
	return err
}

func (p *labelProfile) addQuantity(text string) {
	for i := range p.quantities {
		if p.quantities[i].n < p.rows-1 {
			continue
		}
		if x, unit, ok := cell.Quantity(text, i == 1); ok && math.Abs(x) <= math.MaxFloat32 && unit == cmp.Or(p.unit, unit) {
			p.unit = strings.Clone(unit)
			p.quantities[i].add(x)
		}
	}
}

// classes returns them in sorted order, numbers by value and before text. So the labels 0 to k-1 keep their numbers.
func (p *labelProfile) classes() (classes []class) {
	for _, c := range slices.SortedFunc(maps.Values(p.byText), func(a, b *class) int {
		return cmp.Or(cmp.Compare(-b.value, -a.value), cmp.Compare(a.name, b.name), cmp.Compare(a.place, b.place)) // negated to put NaN last
	}) {
		if last := len(classes) - 1; last >= 0 && classes[last].name == c.name {
			classes[last].samples += c.samples
		} else {
			classes = append(classes, *c)
		}
	}
	return classes
}

// decide sets the schema's task and classes. If the task was its own choice among numbers, it says why.
func (p *labelProfile) decide(s *Schema, path, task string) (note string, err error) {
	classes := p.classes()
	switch {
	case len(classes) == 0:
		return "", fault.Inputf("%s: no row has a label; check data.label", path)
	case len(classes) == 1 && task != Regression:
		return "", fault.Inputf("%s: every sample has the label %.40q; check data.label", path, classes[0].name)
	}
	if i := slices.IndexFunc(p.quantities[:], func(m moments) bool { return m.n == p.rows }); i >= 0 && (task == Regression || task != Classification && len(classes) > fewValues) {
		if s.Regression, s.LabelUnit, s.LabelComma, p.numbers = true, p.unit, i == 1, p.quantities[i]; task != Regression {
			note = fmt.Sprintf("predicting a number, since the labels are many different numbers of %.20q; for classes, set data.task to classification", p.unit)
		}
		return note, nil
	}
	if s.Regression = task == Regression; task != Classification && !s.Regression {
		var reason string
		if s.Regression, reason = p.chooseTask(classes, s.Label, s.Pixels); s.Regression {
			note = fmt.Sprintf("predicting a number, since %s; for classes, set data.task to classification", reason)
		} else if reason != "" && !IsBuiltin(path) {
			note = fmt.Sprintf("predicting one of %d classes, since %s; for a number, set data.task to regression", len(classes), reason)
		}
	}
	if s.Regression {
		return note, nil
	} else if task != Classification && len(classes) > maxFractions && 2*len(classes) > p.rows && math.IsNaN(classes[len(classes)-1].value) {
		return "", fault.Inputf("%s: the labels, such as %.40q, are nearly all different and not all numbers; check data.label, or if they are classes, set data.task to classification",
			path, classes[len(classes)-1].name)
	}
	for _, c := range classes {
		s.Classes = append(s.Classes, c.name)
	}
	return note, cmp.Or(checkNumbers(classes), checkSpelling(classes))
}

var className = lazyregexp.New(`(?i)(^|[^\pL])(label|class|category|digit|id)(e?s)?$`)

// chooseTask tells measurements from the numbers of classes. It is pure. It gives no reason where there is no doubt.
func (p *labelProfile) chooseTask(classes []class, name string, images bool) (regression bool, reason string) {
	all := len(classes)
	classes = slices.DeleteFunc(slices.Clone(classes), func(c class) bool { return math.IsNaN(c.value) })
	n := len(classes)
	markers := n > maxFractions && all-n <= 3 // A word such as "unknown" among prices does not make them classes.
	if n <= 2 || 10*p.numbers.n < 9*p.rows && !markers {
		return false, ""
	}
	bySamples := func(a, b class) int { return a.samples - b.samples }
	balanced := 4*slices.MinFunc(classes, bySamples).samples >= slices.MaxFunc(classes, bySamples).samples
	numbered := (p.numbers.low == 0 || p.numbers.low == 1) && p.numbers.high-p.numbers.low == float64(n-1)
	repeat := 2*n <= p.rows
	switch {
	case slices.ContainsFunc(classes, func(c class) bool { return c.value != math.Trunc(c.value) }):
		return true, "the labels have fractions"
	case n > maxClasses:
	case (repeat || numbered) && (images || className().MatchString(name)) && p.numbers.high-p.numbers.low < float64(max(4*n, 100)):
		return false, ""
	case n <= fewClasses && (repeat || numbered):
		return false, "the labels are a few whole numbers"
	case repeat && numbered && balanced:
		return false, "the labels count up, with about as many rows each"
	}
	return true, "the labels are many different numbers"
}

// checkNumbers refuses too many classes, a gap or a stray word among numeric ones, and measurements.
func checkNumbers(classes []class) error {
	var words []class
	for _, c := range classes {
		if math.IsNaN(c.value) {
			words = append(words, c)
		} else if c.value != math.Trunc(c.value) && len(classes) > maxFractions {
			return fault.Inputf("%s: the label %s is one of %d different numbers; to predict a number, set data.task to regression", c.place, c.name, len(classes))
		}
	}
	if len(classes) > maxClasses {
		return fault.Inputf("%s: more than %d different labels; check data.label", classes[maxClasses].place, maxClasses)
	}
	for _, c := range words {
		if len(words) < len(classes) && (cell.Missing(c.name) || len(words) == 1 && c.samples == 1) {
			return fault.Inputf("%s: the label %.40q is not a number, as other labels are; correct it, or leave the cell empty", c.place, c.name)
		}
	}
	return nil
}

// innerCapital is no slip of the shift key: hAd is another vowel than had.
var innerCapital = lazyregexp.New(`\p{Ll}\p{Lu}`)

// checkSpelling refuses two classes that look like one, typed in two ways.
func checkSpelling(classes []class) error {
	seen := map[string]class{}
	for _, c := range classes {
		key := loosely(c.name)
		if first, ok := seen[key]; ok && innerCapital().MatchString(c.name) == innerCapital().MatchString(first.name) {
			return fault.Inputf("%s: the label %.40q is spelled %.40q at %s; if they are one class, spell them alike, and if not, rename one", c.place, c.name, first.name, first.place)
		}
		seen[key] = c
	}
	return nil
}

// loosely is the form in which two spellings of a class are one. The first release kept a label's single quotes.
func loosely(name string) string { return cell.Word(canonical(csvfile.Unquote(name))) }

// canonical gives 1, 1.0 and 1e0 one name. Whole numbers too long for a float64 keep their digits.
func canonical(text string) string {
	if value, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(value) < 1<<53 {
		return strconv.FormatFloat(value+0, 'f', -1, 64)
	}
	return text
}

// What a blob holds in place of a class's index. A regression's missing label is NaN.
const (
	noLabel      = -1
	unknownClass = -2 // one that training never saw
)

// labelEncoder turns labels into class indexes, or the bits of scaled float32 targets.
type labelEncoder struct {
	schema  Schema
	indexes map[string]int32 // by loose name
	byText  map[string]int32
	totals  []float64 // of the targets, or each class's rows
}

func newLabelEncoder(s Schema) *labelEncoder {
	e := &labelEncoder{schema: s, indexes: map[string]int32{}, byText: map[string]int32{}, totals: make([]float64, s.Outputs())}
	for i, name := range s.Classes {
		e.indexes[loosely(name)], e.byText[name] = int32(i), int32(i)
	}
	return e
}

// encode returns the current row's label, and noLabel, unknownClass or else 0.
func (e *labelEncoder) encode(t table, at int) (bits uint32, state int32, err error) {
	if e.schema.Regression {
		x, err := (&Column{Kind: kindNumber, Unit: e.schema.LabelUnit, UnitComma: e.schema.LabelComma}).number(t, at)
		if math.IsNaN(x) {
			return math.Float32bits(float32(x)), noLabel, err
		}
		e.totals[0] += x
		return math.Float32bits(float32(e.schema.Scale.Apply(x))), 0, err
	}
	index, seen := e.byText[t.Cell(at)]
	if !seen {
		var text string
		text, err = t.Text(at)
		if index, seen = e.indexes[loosely(text)]; !seen && cell.Missing(text) {
			index = noLabel
		} else if !seen {
			index = unknownClass
		}
		if len(e.byText) < maxTracked {
			e.byText[strings.Clone(t.Cell(at))] = index
		}
	}
	if index >= 0 {
		e.totals[index]++
	}
	return uint32(index), min(index, 0), err
}
