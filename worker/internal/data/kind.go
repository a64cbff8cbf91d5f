package data

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/worker/internal/data/cell"
)

const (
	maxTracked = 1 << 16 // different values that a profile remembers
	maxWords   = 1000    // of a category, the commonest
	fewValues  = 16      // different numbers that may as well be codes
	fewRows    = 20      // in which any column may have no value twice
)

// moments keeps a mean and a population deviation by Welford's method, which gives exactly 0 for a constant.
type moments struct {
	n                        int
	mean, squares, low, high float64
}

func (m *moments) add(x float64) {
	if m.n++; m.n == 1 {
		m.low, m.high = x, x
	}
	delta := x - m.mean
	m.mean += delta / float64(m.n)
	m.squares += float64(delta * (x - m.mean)) // The conversion forbids a fused multiply-add, so all CPUs agree.
	m.low, m.high = min(m.low, x), max(m.high, x)
}

func (m *moments) scale() *Scale { return &Scale{m.mean, math.Sqrt(m.squares / float64(max(m.n, 1)))} }

// profile sums up the cells of one column, in memory that is bounded whatever their number.
type profile struct {
	rows, missing int

	numbers   moments // truth values among them
	truths    int
	fractions bool
	distinct  map[float64]struct{} // until they are more than a few and can be no ids
	repeats   bool
	last      float64

	times                moments // as seconds
	dayFirst, monthFirst int     // dates that can be read in that way alone

	texts     map[string]int // as they are spelled
	textCells int
}

func (p *profile) add(t table, at int) error {
	p.rows++
	x, err := t.Number(at)
	if !math.IsNaN(x) || err != nil {
		p.addNumber(max(min(x, math.MaxFloat32), -math.MaxFloat32)) // Encoding refuses what lies beyond.
		return err
	}
	text := t.Cell(at)
	if truth, ok := cell.Boolean(text); ok {
		p.truths++
		p.addNumber(truth)
	} else if cell.Missing(text) {
		p.missing++
	} else if p.texts[text] > 0 || p.textCells > p.times.n+fewRows || !p.addTime(text) {
		p.addText(text)
	}
	return nil
}

func (p *profile) addNumber(x float64) {
	p.numbers.add(x)
	p.fractions = p.fractions || x != math.Trunc(x)
	known := len(p.distinct)
	switch {
	case known > 0 && x == p.last:
		p.repeats = true
	case known == 0:
		p.distinct = map[float64]struct{}{x: {}}
	case known <= fewValues || known < maxTracked && !p.repeats && !p.fractions:
		p.distinct[x] = struct{}{}
		p.repeats = p.repeats || len(p.distinct) == known
	}
	p.last = x
}

func (p *profile) addTime(text string) bool {
	when, order, ok := readTime(text, "")
	switch order {
	case dayFirst:
		p.dayFirst++
	case monthFirst:
		p.monthFirst++
	}
	if ok {
		p.times.add(seconds(when))
	}
	return ok
}

func (p *profile) addText(text string) {
	if p.textCells++; p.texts == nil {
		p.texts = map[string]int{}
	}
	if p.texts[text] > 0 || len(p.texts) < maxTracked {
		p.texts[strings.Clone(text)]++ // Assigning stores the key again, and a cell shares memory with its row.
	}
}

// words counts the texts by the word that they spell.
func (p *profile) words() map[string]int {
	words := make(map[string]int, len(p.texts))
	for text, n := range p.texts {
		words[word(strings.ToValidUTF8(text, "?"))] += n
	}
	return words
}

// unit returns the one that follows a number in every text, or "".
func (p *profile) unit(decimalComma bool) (shared string) {
	for text := range p.texts {
		_, unit, ok := cell.Quantity(text, decimalComma)
		if shared = cmp.Or(shared, unit); !ok || unit != shared {
			return ""
		}
	}
	return shared
}

var (
	idName = lazyregexp.New(`(?i:(^|[^\pL])(id|uuid|guid)$|^id[^\pL])|\p{Ll}I[dD]$`)
	// counterName is an id's only if no number repeats, and measureName is none even if the numbers count up.
	counterName = lazyregexp.New(`(?i)(^|[^\pL])(no|nr|number|key|code|row)\.?$|^(index|idx|unnamed: 0)$`)
	measureName = lazyregexp.New(`(?i)(^|[^\pL])(year|month|week|day|date|hour|time|age|x|t)s?($|[^\pL])`)
)

// decide says what kind a column is, and why. It is pure. A category has no Words yet, and a time or a number with a unit no Scale.
func (p *profile) decide(name string) Column {
	c := Column{Name: name, Kind: kindNumber, Reason: "it holds numbers", Scale: p.numbers.scale(), MissingFlag: p.missing > 0}
	category := func(reason string) Column { return Column{Name: name, Kind: kindCategory, Reason: reason} }
	typed, words := max(p.numbers.n, p.times.n), p.words()
	strays := p.rows - p.missing - typed
	markers := strays > 0 && strays == p.textCells && len(words) <= 3 && slices.Min(slices.Collect(maps.Values(words))) >= 3
	switch {
	case p.missing == p.rows:
		return leftOut(name, kindConstant, "every value is missing")
	case typed == 0 && len(words) > fewValues && cmp.Or(p.unit(false), p.unit(true)) != "":
		c.UnitComma = p.unit(false) == ""
		c.Unit, c.Reason = p.unit(c.UnitComma), "it holds numbers with a unit"
		return c
	case typed == 0, strays > 0 && p.truths > 0, markers && p.times.n == 0 && len(p.distinct) <= fewValues:
		return category("it holds words")
	case markers:
		c.MissingWords, c.MissingFlag = slices.Sorted(maps.Keys(words)), true
	case strays > max(1, typed/10) || strays == typed:
		return category("it holds words among its numbers or times")
	} // Any other stray cell is a slip, which encoding refuses with its line.
	whole := !p.fractions && p.truths == 0
	unique := whole && !p.repeats && p.numbers.n == p.rows
	switch {
	case p.numbers.low == p.numbers.high && p.numbers.n == p.rows, p.times.low == p.times.high && p.times.n == p.rows:
		return leftOut(name, kindConstant, "it has one value")
	case p.times.n == typed:
		c.Kind, c.Reason, c.Scale = kindTime, "it holds dates or times", nil
		if p.dayFirst > p.monthFirst {
			c.DateOrder = dayFirst
		} else if p.monthFirst > 0 {
			c.DateOrder = monthFirst
		}
	case p.truths == typed:
		c.Kind, c.Reason = kindBoolean, "it holds true and false, or yes and no"
	case unique && (idName().MatchString(name) || p.rows >= fewRows && counterName().MatchString(name)):
		return leftOut(name, kindID, "it has an id's name, and no number twice")
	case unique && p.rows >= fewRows && p.numbers.high-p.numbers.low < float64(p.rows*min(p.rows/fewRows+1, 8)) && !measureName().MatchString(name):
		return leftOut(name, kindID, "it numbers the rows")
	case whole && idName().MatchString(name):
		return category("it has an id's name, so its numbers are codes")
	}
	return c
}

// chooseWords completes a category from a profile in which every cell but the missing ones is a text.
func (p *profile) chooseWords(c Column, asked bool) Column {
	counts := p.words()
	if counts[""] += p.missing; counts[""] == 0 {
		delete(counts, "")
	}
	words := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	least := min(3, 1+p.rows/(2*fewRows)) // A rarer word would only name its rows.
	kept, covered := 0, 0
	for ; kept < min(len(words), maxWords) && counts[words[kept]] >= least; kept++ {
		covered += counts[words[kept]]
	}
	switch {
	case len(words) == 1:
		return leftOut(c.Name, kindConstant, "it has one value")
	case counts[words[0]] == 1 && (p.rows >= fewRows || idName().MatchString(c.Name)):
		return leftOut(c.Name, kindID, "no value occurs twice")
	case kept == 0 || !asked && 4*covered < p.rows:
		return leftOut(c.Name, kindText, "its values are nearly all different")
	}
	c.Words = slices.Sorted(slices.Values(words[:kept]))
	if rare := len(words) - kept; rare > 0 {
		c.Reason += fmt.Sprintf(", of which %d are too rare to have an input", rare)
	}
	return c
}

// timeProfile sums up a column that is known to hold times.
type timeProfile struct {
	seconds, elapsed moments
	clock            bool // some are not at midnight
}

// complete gives a column of times the cycles that they go through more than once.
func (p *timeProfile) complete(c Column) Column {
	const day = 24 * 60 * 60
	span := p.seconds.high - p.seconds.low
	c.Scale = p.seconds.scale()
	for i, wanted := range []bool{p.clock, span >= 14*day, span >= 365*day} {
		if wanted {
			c.Cycles = append(c.Cycles, []string{"day", "week", "year"}[i])
		}
	}
	if p.elapsed.low < p.elapsed.high {
		c.Elapsed = p.elapsed.scale()
	}
	return c
}

func leftOut(name, kind, reason string) Column {
	return Column{Name: name, Kind: kind, LeftOut: true, Reason: reason}
}
