package evaluate

import (
	"math"
	"slices"
)

// AUC is the area under the ROC curve: the chance that a sample labelled 1 scores above one labelled 0, with a
// tie counting half. It is not defined unless both labels occur and every score is a number.
func AUC(scores, labels []float32) (area float64, ok bool) {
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
