package data

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/polaunch/polaunch/worker/internal/data/cell"
	"github.com/polaunch/polaunch/worker/internal/data/csvfile"
)

// The kinds of column.
const (
	kindNumber   = "number"
	kindBoolean  = "boolean"
	kindCategory = "category"
	kindTime     = "time"
	// These are left out.
	kindID       = "id"
	kindText     = "text"
	kindConstant = "constant"
	kindIgnored  = "ignored"
)

// The values of Column.DateOrder.
const (
	dayFirst   = "day_first"
	monthFirst = "month_first"
)

// Column says how one column of a table becomes inputs of the model.
type Column struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	LeftOut bool   `json:"left_out,omitempty"`
	Reason  string `json:"reason,omitempty"`

	// Scale is that of a number, or of a time as seconds. A missing value becomes 0, which is the mean.
	Scale *Scale `json:"scale,omitempty"`
	// MissingFlag adds an input that is 1 where the value is missing.
	MissingFlag bool `json:"missing_flag,omitempty"`
	// MissingWords stand for a missing value in this column, besides the usual spellings.
	MissingWords []string `json:"missing_words,omitempty"`

	Unit      string `json:"unit,omitempty"`       // that may follow a number
	UnitComma bool   `json:"unit_comma,omitempty"` // such a number has a decimal comma

	// Words each have an input. The empty one is a missing value.
	Words []string `json:"words,omitempty"`

	DateOrder string `json:"date_order,omitempty"` // unknown if empty
	// Cycles each add the sine and cosine of the time's place in the day, week or year.
	Cycles []string `json:"cycles,omitempty"`
	// Elapsed adds the seconds since the table's first column of times.
	Elapsed *Scale `json:"elapsed,omitempty"`
}

// numbers returns how many inputs the column gives, apart from words.
func (c *Column) numbers() int {
	if c.LeftOut || c.Kind == kindCategory {
		return 0
	}
	n := 1 + 2*len(c.Cycles)
	for _, more := range []bool{c.MissingFlag, c.Elapsed != nil} {
		if more {
			n++
		}
	}
	return n
}

func (c *Column) sound() bool {
	return c.LeftOut != slices.Contains([]string{kindNumber, kindBoolean, kindCategory, kindTime}, c.Kind) &&
		(c.Kind == kindTime || c.Cycles == nil && c.Elapsed == nil)
}

func (c *Column) isMissing(text string) bool {
	return cell.Missing(text) || c.MissingWords != nil && slices.Contains(c.MissingWords, cell.Word(text))
}

// number reads a cell of a column of numbers or truth values. A missing one is NaN.
func (c *Column) number(t table, at int) (float64, error) {
	x, err := t.Number(at)
	if err != nil || math.Abs(x) <= math.MaxFloat32 {
		return x, err
	}
	text := t.Cell(at)
	if truth, ok := cell.Boolean(text); ok {
		return truth, nil
	} else if value, unit, ok := cell.Quantity(text, c.UnitComma); ok && unit == c.Unit && math.Abs(value) <= math.MaxFloat32 {
		return value, nil
	} else if !math.IsNaN(x) {
		return 0, t.Errorf(at, "%s is too large for float32", csvfile.Quote(text))
	} else if !c.isMissing(text) {
		return 0, t.Errorf(at, "%s is not a %s, as the column's other cells are; correct it, or leave the cell empty", csvfile.Quote(text), c.Kind)
	}
	return x, nil
}

// time reads a cell of a column of times. A missing one is not ok.
func (c *Column) time(t table, at int) (when time.Time, ok bool, err error) {
	text := t.Cell(at)
	when, order, ok := readTime(text, c.DateOrder)
	switch {
	case order == eitherFirst:
		return when, false, t.Errorf(at, "%s may have the day or the month first; write the dates as in 2024-03-01", csvfile.Quote(text))
	case !ok && !c.isMissing(text):
		return when, false, t.Errorf(at, "%s is not a time in the form of the column's other cells; correct it, or leave the cell empty", csvfile.Quote(text))
	}
	return when, ok, nil
}

const eitherFirst = "either"

// readTime reads a time in a known order, or else says which order the text shows, if it has one.
func readTime(text, known string) (when time.Time, order string, ok bool) {
	when, ok = cell.Time(text, known == dayFirst)
	if known != "" && ok || ok && len(text) > 4 && text[4] == '-' {
		return when, "", true
	}
	other, otherOK := cell.Time(text, true)
	switch {
	case known != "":
	case ok && !otherOK:
		order = monthFirst
	case otherOK && !ok:
		return other, dayFirst, true
	case ok && !when.Equal(other):
		order = eitherFirst
	}
	return when, order, ok
}

func seconds(t time.Time) float64 { return float64(t.Unix()) + float64(t.Nanosecond())/1e9 }

// word is the form in which two spellings of a category are one, such as 7 and 7.0. A missing value is "".
func word(text string) string {
	if x, ok := cell.Number(text, false); ok && math.Abs(x) < 1<<53 {
		return strconv.FormatFloat(x+0, 'f', -1, 64)
	} else if cell.Missing(text) {
		return ""
	}
	return cell.Word(text)
}

// encoder turns a table's rows into the values that a blob stores.
type encoder struct {
	layout
	columns []Column
	at      []int // each one's place in the table
	words   []map[string]float32
	row     []float32
	// gap is the first missing number in a column that had none in training.
	gap error
}

func newEncoder(s Schema, columns []Column, at []int) *encoder {
	e := &encoder{layout: newLayout(s), columns: columns, at: at, words: make([]map[string]float32, len(columns))}
	e.row = make([]float32, e.stored())
	return e
}

// encode returns the current row, until the next call.
func (e *encoder) encode(t table) (_ []float32, err error) {
	numbers, indexes := e.row[:0], e.row[e.numbers:]
	origin := math.Inf(1) // the first time, until there is one
	for i := range e.columns {
		switch c := &e.columns[i]; c.Kind {
		case kindNumber, kindBoolean:
			var x float64
			x, err = c.number(t, e.at[i])
			if numbers = c.appendNumber(numbers, x); math.IsNaN(x) && !c.MissingFlag && e.gap == nil {
				e.gap = t.Errorf(e.at[i], "the value is missing; the model has no input for that, and gets 0, the scaled mean, for it and any like it")
			}
		case kindTime:
			numbers, err = c.appendTime(numbers, t, e.at[i], &origin)
		case kindCategory:
			indexes[0], err = e.index(t, i)
			indexes = indexes[1:]
		}
		if err != nil {
			return nil, err
		}
	}
	return e.row, nil
}

func scaled(s *Scale, x float64) float32 {
	if math.IsNaN(x) {
		return 0
	}
	return float32(s.Apply(x))
}

func (c *Column) appendNumber(dst []float32, x float64) []float32 {
	switch dst = append(dst, scaled(c.Scale, x)); {
	case !c.MissingFlag:
		return dst
	case math.IsNaN(x):
		return append(dst, 1)
	}
	return append(dst, 0)
}

func (c *Column) appendTime(dst []float32, t table, at int, origin *float64) ([]float32, error) {
	when, ok, err := c.time(t, at)
	x := math.NaN()
	if ok {
		x = seconds(when)
	}
	if dst = c.appendNumber(dst, x); math.IsInf(*origin, 1) {
		*origin = x
	}
	if c.Elapsed != nil {
		dst = append(dst, scaled(c.Elapsed, x-*origin))
	}
	for _, cycle := range c.Cycles {
		turns := float64(when.YearDay()) / 366
		switch cycle {
		case "day":
			turns = float64(60*when.Hour()+when.Minute()) / (24 * 60)
		case "week":
			turns = float64(when.Weekday()) / 7
		}
		var sin, cos float64
		if ok {
			sin, cos = math.Sincos(2 * math.Pi * turns)
		}
		const grid = 1 << 16 // CPUs differ in a sine's last bits.
		dst = append(dst, float32(math.Floor(sin*grid+0.5)/grid), float32(math.Floor(cos*grid+0.5)/grid))
	}
	return dst, err
}

// index returns which of a category's words a cell holds, or -1 for one that training saw too seldom or never.
func (e *encoder) index(t table, i int) (float32, error) {
	if index, seen := e.words[i][t.Cell(e.at[i])]; seen {
		return index, nil
	}
	text, err := t.Text(e.at[i])
	index, found := slices.BinarySearch(e.columns[i].Words, word(text))
	if !found {
		index = -1
	}
	if e.words[i] == nil {
		e.words[i] = map[string]float32{}
	}
	if len(e.words[i]) < maxTracked {
		e.words[i][strings.Clone(t.Cell(e.at[i]))] = float32(index)
	}
	return float32(index), err
}

// describe names the column for a message.
func (c *Column) describe(header bool) string {
	if header {
		return csvfile.Quote(c.Name)
	}
	return "column " + c.Name
}
