package data

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/polaunch/polaunch/internal/fault"
)

const (
	maxClasses = 1 << 16
	// Past this many classes, labels with fractions are taken for a forgotten task: regression.
	maxFractions = 32
)

// class is one label, and how it was met.
type class struct {
	name    string
	value   float64 // NaN unless the name is a number
	index   uint32  // in order of appearance
	place   string  // of its first sample
	samples int
}

// labels collects a table's labels: class indexes, or the bits of float32 targets.
type labels struct {
	values     []uint32
	regression bool
	closed     bool // the classes are those of the training data
	classes    []*class
	byName     map[string]*class
}

func newLabels(schema Schema) *labels {
	l := &labels{regression: schema.Regression, closed: schema.Classes != nil, byName: map[string]*class{}}
	for _, name := range schema.Classes {
		l.insert(&class{name: name})
	}
	return l
}

func (l *labels) insert(c *class) {
	c.index = uint32(len(l.classes))
	l.classes = append(l.classes, c)
	l.byName[c.name] = c
}

// add takes the label of the table's current sample.
func (l *labels) add(t table) error {
	if l.regression {
		target, err := t.target()
		l.values = append(l.values, math.Float32bits(float32(target)))
		return err
	}
	text, err := t.class()
	if err != nil {
		return err
	}
	name, value := canonical(text)
	c := l.byName[name]
	if c == nil {
		switch {
		case name == "":
			return fault.Inputf("%s: the label is empty; fill it in or remove the row", t.place())
		case l.closed:
			return fault.Inputf("%s: the label %.40q is not among the training data's classes, such as %.40q", t.place(), text, l.nearest(name))
		case len(l.classes) == maxClasses:
			return fault.Inputf("%s: more than %d different labels; to predict a number, set data.task to regression", t.place(), maxClasses)
		}
		c = &class{name: strings.Clone(name), value: value, place: t.place()}
		l.insert(c)
	}
	c.samples++
	l.values = append(l.values, c.index)
	return nil
}

// nearest returns a class that name may have been meant as, or else the first.
func (l *labels) nearest(name string) string {
	at := slices.IndexFunc(l.classes, func(c *class) bool { return loosely(c.name) == loosely(name) })
	return l.classes[max(at, 0)].name
}

// number puts a training set's classes in sorted order, numbers by value and before
// text, and returns their names. So the labels 0 to k-1 keep their numbers.
func (l *labels) number(path string) ([]string, error) {
	if len(l.classes) == 1 {
		return nil, fault.Inputf("%s: every sample has the label %.40q; check data.label", path, l.classes[0].name)
	}
	if err := cmp.Or(l.checkNumbers(), l.checkSpelling()); err != nil {
		return nil, err
	}
	slices.SortFunc(l.classes, func(a, b *class) int {
		return cmp.Or(cmp.Compare(-b.value, -a.value), cmp.Compare(a.name, b.name)) // negated to put NaN last
	})
	names, renumber := make([]string, len(l.classes)), make([]uint32, len(l.classes))
	for i, c := range l.classes {
		names[i], renumber[c.index] = c.name, uint32(i)
	}
	for i, index := range l.values {
		l.values[i] = renumber[index]
	}
	return names, nil
}

// checkNumbers refuses a gap or a stray word among numeric labels, and measurements.
func (l *labels) checkNumbers() error {
	var words []*class
	for _, c := range l.classes {
		if math.IsNaN(c.value) {
			words = append(words, c)
		} else if c.value != math.Trunc(c.value) && len(l.classes) > maxFractions {
			return fault.Inputf("%s: the label %s is one of %d different numbers; to predict a number, set data.task to regression", c.place, c.name, len(l.classes))
		}
	}
	if len(words) == len(l.classes) {
		return nil
	}
	missing := []string{"na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "inf"}
	for _, c := range words {
		if slices.Contains(missing, strings.ToLower(c.name)) || len(words) == 1 && c.samples == 1 {
			return fault.Inputf("%s: the label %.40q is not a number, as other labels are; correct it or remove the row", c.place, c.name)
		}
	}
	return nil
}

// checkSpelling refuses two classes that look like one, typed in two ways.
func (l *labels) checkSpelling() error {
	seen := map[string]*class{}
	for _, c := range l.classes {
		key := loosely(c.name)
		if first := seen[key]; first != nil {
			return fault.Inputf("%s: the label %.40q is spelled %.40q at %s; spell one class alike, or two classes further apart", c.place, c.name, first.name, first.place)
		}
		seen[key] = c
	}
	return nil
}

// loosely drops letter case, width, stray control characters and a final period. A single character keeps
// them, since a and A are two classes of handwriting.
func loosely(name string) string {
	if len([]rune(name)) == 1 {
		return name
	}
	name = strings.TrimFunc(norm.NFKC.String(name), unicode.IsControl)
	return strings.TrimSuffix(strings.ToLower(name), ".") + " " // the space keeps "A." apart from "a"
}

// canonical gives 1, 1.0 and 1e0 one name. Whole numbers too long for a float64 keep their digits.
func canonical(text string) (name string, value float64) {
	value, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || math.IsNaN(value) || math.IsInf(value, 0):
		return text, math.NaN()
	case math.Abs(value) >= 1<<53:
		return text, value
	case value == 0:
		return "0", 0
	}
	return strconv.FormatFloat(value, 'f', -1, 64), value
}
