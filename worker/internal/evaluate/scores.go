package evaluate

import (
	"maps"
	"math"
	"slices"

	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// mostRanked is the most classes for which an AUC is computed, since it keeps every score.
const mostRanked = 32

// sample is what one sample came to.
type sample struct {
	loss, accuracy    float32   // the latter is the share of its labels that were predicted
	prediction, label float32   // the last class of each, or the scaled numbers. A label is NaN if missing.
	outputs           []float32 // if they were gathered
}

// accumulator adds samples up to their scores.
type accumulator struct {
	schema     data.Schema
	classifies bool
	single     bool // a sample has one label

	n, withLoss    int
	loss, accuracy float64

	squares, absolutes float64 // of a regression's errors
	mean, spread       float64 // of its labels, by Welford's method

	hits, occurrences map[float32]int // by class; the latter as a label or as a prediction
	ranks             [][]float32     // by class
	labels            []float32
	chances           []float64
}

func (a *accumulator) add(s sample) {
	if math.IsNaN(float64(s.label)) {
		return
	}
	a.n++
	if a.accuracy += float64(s.accuracy); a.schema.Classes == nil || s.label >= 0 { // A class that the model lacks has no loss.
		a.withLoss, a.loss = a.withLoss+1, a.loss+float64(s.loss)
	}
	switch {
	case a.schema.Regression:
		y := a.schema.Scale.Undo(s.label)
		miss, delta := a.schema.Scale.Undo(s.prediction)-y, y-a.mean
		a.mean += delta / float64(a.n)
		a.squares, a.absolutes, a.spread = a.squares+miss*miss, a.absolutes+math.Abs(miss), a.spread+delta*(y-a.mean)
	case a.classifies && a.single:
		a.addClass(s)
	}
}

func (a *accumulator) addClass(s sample) {
	if a.hits == nil {
		a.hits, a.occurrences = map[float32]int{}, map[float32]int{}
	}
	a.occurrences[s.label]++
	if !math.IsNaN(float64(s.prediction)) {
		a.occurrences[s.prediction]++
	}
	if s.prediction == s.label {
		a.hits[s.label]++
	}
	switch n := len(s.outputs); {
	case n == 0 || n > mostRanked:
		return
	case a.ranks == nil:
		a.ranks = make([][]float32, max(n, 2))
	}
	a.labels = append(a.labels, s.label)
	switch len(s.outputs) {
	case 1:
		a.ranks[1] = append(a.ranks[1], s.outputs[0])
	case 2:
		a.ranks[1] = append(a.ranks[1], s.outputs[1]-s.outputs[0])
	default:
		a.chances = data.Softmax(a.chances[:0], s.outputs)
		for class, chance := range a.chances {
			a.ranks[class] = append(a.ranks[class], float32(math.Log(chance)))
		}
	}
}

// baselineOf returns what turns a sample into that of a model which always predicts the training data's mean, or its classes' shares.
func baselineOf(schema data.Schema) func(sample) sample {
	if schema.Regression {
		guess := float32(schema.Scale.Apply(schema.Baseline[0]))
		return func(s sample) sample {
			return sample{loss: (guess - s.label) * (guess - s.label), prediction: guess, label: s.label}
		}
	}
	logits := make([]float32, len(schema.Baseline))
	for class, share := range schema.Baseline {
		logits[class] = float32(math.Log(max(share, 1e-30)))
	}
	guess := float32(argmax(logits))
	return func(s sample) sample {
		s.loss, s.accuracy, s.prediction, s.outputs = 0, Bit(s.label == guess), guess, logits
		if s.label >= 0 {
			s.loss = -logits[int(s.label)]
		}
		return s
	}
}

// scores gives F1 and the AUC of the second of two classes, and with more, their means over the classes that occur.
func (a *accumulator) scores() (s record.Scores) {
	n := float64(a.n)
	if s.TestLoss = new(a.loss / float64(a.withLoss)); a.schema.Regression {
		s.TestR2, s.TestRMSE, s.TestMAE = new(1-a.squares/a.spread), new(math.Sqrt(a.squares/n)), new(a.absolutes/n)
	} else if a.classifies {
		s.TestAccuracy = new(a.accuracy / n)
	}
	var f1, areas []float64
	for _, class := range slices.Sorted(maps.Keys(a.occurrences)) {
		if len(a.ranks) != 2 || class == 1 {
			f1 = append(f1, 2*float64(a.hits[class])/float64(a.occurrences[class]))
		}
	}
	for class, ranks := range a.ranks {
		if area, ok := auc(ranks, a.labels, float32(class)); ok {
			areas = append(areas, area)
		}
	}
	if f1 != nil {
		s.TestF1 = new(mean(f1))
	}
	if areas != nil {
		s.TestAUC = new(mean(areas))
	}
	return s
}

func mean[T float32 | float64](values []T) float64 {
	sum := 0.0
	for _, v := range values {
		sum += float64(v)
	}
	return sum / float64(len(values))
}

// auc is the area under the ROC curve: the chance that a sample of a class scores above one of another, with a
// tie counting half. It is not defined unless both occur and every score is a number.
func auc(scores, labels []float32, class float32) (area float64, ok bool) {
	var positives, negatives []float32
	for i, score := range scores {
		switch {
		case math.IsNaN(float64(score)):
			return 0, false
		case labels[i] != class:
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
