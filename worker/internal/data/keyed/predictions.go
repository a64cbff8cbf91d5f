package keyed

import (
	"encoding/csv"
	"io"
	"strconv"
)

// WritePredictions writes predictions.csv from each sample's probability of the second
// class: the likelier class's label, and that probability.
func WritePredictions(w io.Writer, schema Schema, probabilities []float32) error {
	out := csv.NewWriter(w)
	row := []string{"prediction", "probability"}
	_ = out.Write(row) // Error returns any failure
	labels := [2]string{schema.Dense.Cell(0), schema.Dense.Cell(1)}
	for _, p := range probabilities {
		if row[0] = labels[0]; p > 0.5 {
			row[0] = labels[1]
		}
		row[1] = strconv.FormatFloat(float64(p), 'g', -1, 32)
		_ = out.Write(row)
	}
	out.Flush()
	return out.Error()
}
