package evaluate

import (
	"cmp"
	"testing"

	"pgregory.net/rapid"
)

func TestCountsPairs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scores := rapid.SliceOfN(rapid.SampledFrom([]float32{-1, 0, 0.5, 3}), 0, 20).Draw(t, "scores")
		labels := rapid.SliceOfN(rapid.SampledFrom([]float32{0, 1}), len(scores), len(scores)).Draw(t, "labels")
		var wins, pairs float64
		for i, a := range scores {
			for j, b := range scores {
				if labels[i] > labels[j] {
					pairs++
					wins += float64(1+cmp.Compare(a, b)) / 2
				}
			}
		}
		if got, ok := auc(scores, labels, 1); ok != (pairs > 0) || ok && got != wins/pairs {
			t.Fatalf("got %v, %v; want %v of %v", got, ok, wins, pairs)
		}
	})
}
