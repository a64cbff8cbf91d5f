package keyed

import (
	"encoding/csv"
	"io"
	"math"
	"slices"
	"strconv"
)

// AUC returns the chance that a sample labelled 1 scores above one labelled 0, with a
// tie counting half. It is not defined unless both labels occur and every score is a number.
func AUC(scores, labels []float32) (auc float64, ok bool) {
	var positives, negatives []float32
	for i, score := range scores {
		switch {
		case math.IsNaN(float64(score)):
			return 0, false
		case labels[i] == 0:
			negatives = append(negatives, score)
		default:
			positives = append(positives, score)
		}
	}
	if len(positives) == 0 || len(negatives) == 0 {
		return 0, false
	}
	slices.Sort(positives)
	slices.Sort(negatives)
	var halves, below, notAbove int
	for _, score := range positives {
		for below < len(negatives) && negatives[below] < score {
			below++
		}
		for notAbove < len(negatives) && negatives[notAbove] <= score {
			notAbove++
		}
		halves += below + notAbove
	}
	return float64(halves) / (2 * float64(len(positives)) * float64(len(negatives))), true
}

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
