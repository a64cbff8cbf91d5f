package csvfile

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Text returns a cell of the current row, which may be empty, without the spaces
// around it and with its accents in one form. It shares memory with the whole
// row: clone what is kept.
func (r *Reader) Text(column int) (string, error) {
	cell := r.cells[column]
	if !utf8.ValidString(cell) {
		return "", r.Errorf(column, "%s is not UTF-8; save the file as UTF-8", quote(cell))
	}
	return norm.NFC.String(cell), nil
}

// Float returns a cell of the current row as a finite number within float32's range.
func (r *Reader) Float(column int) (float64, error) {
	cell := r.cells[column]
	if n, ok := digits(cell); ok {
		return n, nil
	}
	number := cell
	if r.parser.Comma == ';' {
		if number = r.withPoint(cell); r.pointLine > 0 && r.commaLine > 0 {
			return 0, r.Errorf(column, "%s: numbers have a comma on line %d and a point on line %d; use one decimal mark and no thousands separators",
				quote(cell), r.commaLine, r.pointLine)
		}
	}
	value, err := strconv.ParseFloat(number, 64)
	switch {
	case cell == "":
		return 0, r.Errorf(column, "the cell is empty; fill it in or remove the row")
	case errors.Is(err, strconv.ErrSyntax) && looksNumeric(strings.NewReplacer(",", "", " ", "", "\u00a0", "", "\u202f", "").Replace(cell)):
		return 0, r.Errorf(column, "%s is not a plain number; use a decimal point and no thousands separators", quote(cell))
	case errors.Is(err, strconv.ErrSyntax) || math.IsNaN(value):
		return 0, r.Errorf(column, "%s is not a number", quote(cell))
	case math.Abs(value) > math.MaxFloat32:
		return 0, r.Errorf(column, "%s is too large for float32", quote(cell))
	}
	return value, nil
}

// withPoint turns a decimal comma into a point, and notes which marks the file uses.
func (r *Reader) withPoint(cell string) string {
	if strings.Contains(cell, ".") {
		r.pointLine = r.line
	}
	if strings.Contains(cell, ",") {
		r.commaLine = r.line
	}
	return strings.Replace(cell, ",", ".", 1)
}

// digits is the fast path for pixels and counts.
func digits(cell string) (float64, bool) {
	const exact = 15 // digits that always fit a float64
	if cell == "" || len(cell) > exact {
		return 0, false
	}
	n := 0
	for i := range len(cell) {
		d := cell[i] - '0'
		if d > 9 {
			return 0, false
		}
		n = n*10 + int(d)
	}
	return float64(n), true
}
