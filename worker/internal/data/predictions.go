package data

import (
	"encoding/csv"
	"io"
	"math"
	"strconv"
	"strings"
)

// WritePredictions writes predictions.csv, with one row for each of values: a class
// index, which is written as the class's label, or else a number.
func WritePredictions(w io.Writer, schema Schema, values []float32) error {
	out := csv.NewWriter(w)
	row := []string{"prediction"}
	if err := out.Write(row); err != nil {
		return err
	}
	for _, value := range values {
		if schema.Classes != nil {
			row[0] = schema.Cell(int(value))
		} else {
			row[0] = strconv.FormatFloat(float64(value), 'g', -1, 32)
		}
		if err := out.Write(row); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// Cell returns a class's label for a CSV file, in a form that no spreadsheet runs as a formula.
func (s Schema) Cell(class int) string {
	label := s.Classes[class]
	if _, value := canonical(label); math.IsNaN(value) && len(label) > 1 && strings.ContainsRune("=+-@", rune(label[0])) {
		return "'" + label
	}
	return label
}
