package csvfile

import (
	"math"
	"strings"

	"github.com/polaunch/polaunch/worker/internal/data/cell"
)

// NumberForm is how a table writes a thousand and a half. It settles cells such as 1,500 and 1.169 in a file too short to tell.
type NumberForm string

// The forms other than the usual one, which has a decimal point and is "".
const (
	decimalCommas   NumberForm = "1000,5"
	thousandsPoints NumberForm = "1.000,5"
)

// marks collects what cells show of the meaning of points and commas in numbers.
type marks struct {
	point, comma bool // some number can only be read with that decimal mark
	doubtful     bool // some number is like 1.169
	grouped      bool // some column's points separate thousands
	columns      map[int]*columnMarks
}

// columnMarks tells 1.169 beside 850 and 920 from a decimal, whose writer would have given 850.000, or elsewhere 1.17.
type columnMarks struct {
	doubtful   int
	hundreds   float64 // the first value from 100 on that has no decimal point
	twoOfThose bool
}

func (m *marks) add(column int, text string) {
	hasPoint := strings.Contains(text, ".")
	if len(text) < 3 || len(text) > 3 && !hasPoint && !strings.Contains(text, ",") {
		return
	}
	_, withPoint := cell.Number(text, false)
	value, withComma := cell.Number(text, true)
	m.point, m.comma = m.point || withPoint && !withComma, m.comma || withComma && !withPoint
	if !withComma || math.Abs(value) < 100 || withPoint && strings.Contains(text, ",") {
		return
	}
	if m.columns == nil {
		m.columns = map[int]*columnMarks{}
	}
	c := m.columns[column]
	if c == nil {
		c = &columnMarks{}
		m.columns[column] = c
	}
	switch {
	case hasPoint && withPoint:
		c.doubtful, m.doubtful = c.doubtful+1, true
	case hasPoint:
		m.grouped = m.grouped || strings.Count(text, ".") < 3 // More may be a network address.
	case c.hundreds == 0:
		c.hundreds = value
	case c.hundreds != value:
		c.twoOfThose = true
	}
	m.grouped = m.grouped || c.doubtful >= 3 && c.twoOfThose
}

// form says how the numbers are written. known is the form of the training data, which settles a doubt.
func (m *marks) form(separator string, known NumberForm) NumberForm {
	switch {
	case m.point && m.comma && separator != ",": // Number refuses the mix, if both are in columns that are read.
		return decimalCommas
	case m.point:
		return ""
	case m.grouped, known == thousandsPoints:
		return thousandsPoints
	case m.comma && separator != ",":
		return decimalCommas
	case !m.doubtful && (m.comma || known == decimalCommas || separator == ";"): // Between commas, "1,2" beside 1.169 is more likely a list.
		return decimalCommas
	}
	return ""
}

// findForm judges the numbers from the top of the file.
func (r *Reader) findForm(known NumberForm) {
	for _, at := range r.ahead {
		for column, text := range at.cells {
			if r.marks.add(column, text); r.marks.point && r.marks.comma {
				break
			}
		}
	}
	r.form = r.marks.form(r.scanner.separator, known)
	r.watching = r.scanner.separator == ";" && r.form != thousandsPoints
	r.marks.columns = nil // Number counts these rows again.
}

// Number returns a cell of the current row as a number, which may be infinite, or NaN if it is none.
func (r *Reader) Number(column int) (float64, error) {
	text := r.Cell(column)
	comma := r.form != "" && strings.Contains(text, ",")
	if r.form == thousandsPoints && !comma && strings.Contains(text, ".") {
		_, comma = cell.Number(text, true)
	}
	value, ok := cell.Number(text, comma)
	if r.watching && !r.marks.point {
		if r.marks.add(column, text); r.marks.grouped && !r.marks.point && r.doubt != nil {
			return 0, r.Errorf(column, "%s: the points in this column seem to separate thousands, which the first rows do not show; write the numbers without them", Quote(text))
		} else if ok && !comma && r.doubt == nil && strings.Contains(text, ".") {
			r.doubt = r.Errorf(column, "reading the point in %s as a decimal point, here and elsewhere; if it separates thousands, write the numbers without it", Quote(text))
		}
	}
	switch {
	case !ok:
		return math.NaN(), nil
	case comma:
		r.commaLine = r.row.line
	case r.form != "" && strings.Contains(text, "."):
		r.pointLine = r.row.line
	}
	if r.pointLine > 0 && r.commaLine > 0 {
		other := map[NumberForm]string{decimalCommas: "a comma", thousandsPoints: "a comma or a thousands point"}[r.form]
		return 0, r.Errorf(column, "%s: numbers have %s on line %d and a point on line %d; use one decimal mark and no thousands separators",
			Quote(text), other, r.commaLine, r.pointLine)
	}
	return value, nil
}

// Form returns that of the numbers that were read.
func (r *Reader) Form() NumberForm {
	if r.commaLine == 0 {
		return ""
	}
	return r.form
}

// Doubt describes the first number such as 1.169 in a table with semicolons, if nothing that was read shows what its point means.
func (r *Reader) Doubt() error {
	if r.marks.point {
		return nil
	}
	return r.doubt
}
