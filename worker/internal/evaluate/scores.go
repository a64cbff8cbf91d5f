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

func (t *accumulator) add(s sample) {
	if math.IsNaN(float64(s.label)) {
		return
	}
	t.n++
	if t.accuracy += float64(s.accuracy); t.schema.Classes == nil || s.label >= 0 { // A class that the model lacks has no loss.
		t.withLoss, t.loss = t.withLoss+1, t.loss+float64(s.loss)
	}
	switch {
	case t.schema.Regression:
		y := t.schema.Scale.Undo(s.label)
		miss, delta := t.schema.Scale.Undo(s.prediction)-y, y-t.mean
		t.mean += delta / float64(t.n)
		t.squares, t.absolutes, t.spread = t.squares+miss*miss, t.absolutes+math.Abs(miss), t.spread+delta*(y-t.mean)
	case t.classifies && t.single:
		t.addClass(s)
	}
}

func (t *accumulator) addClass(s sample) {
	if t.hits == nil {
		t.hits, t.occurrences = map[float32]int{}, map[float32]int{}
	}
	t.occurrences[s.label]++
	if !math.IsNaN(float64(s.prediction)) {
		t.occurrences[s.prediction]++
	}
	if s.prediction == s.label {
		t.hits[s.label]++
	}
	switch n := len(s.outputs); {
	case n == 0 || n > mostRanked:
		return
	case t.ranks == nil:
		t.ranks = make([][]float32, max(n, 2))
	}
	t.labels = append(t.labels, s.label)
	switch len(s.outputs) {
	case 1:
		t.ranks[1] = append(t.ranks[1], s.outputs[0])
	case 2:
		t.ranks[1] = append(t.ranks[1], s.outputs[1]-s.outputs[0])
	default:
		t.chances = data.Softmax(t.chances[:0], s.outputs)
		for class, chance := range t.chances {
			t.ranks[class] = append(t.ranks[class], float32(math.Log(chance)))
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
func (t *accumulator) scores() (s record.Scores) {
	n := float64(t.n)
	if s.TestLoss = new(t.loss / float64(t.withLoss)); t.schema.Regression {
		s.TestR2, s.TestRMSE, s.TestMAE = new(1-t.squares/t.spread), new(math.Sqrt(t.squares/n)), new(t.absolutes/n)
	} else if t.classifies {
		s.TestAccuracy = new(t.accuracy / n)
	}
	var f1, areas []float64
	for _, class := range slices.Sorted(maps.Keys(t.occurrences)) {
		if len(t.ranks) != 2 || class == 1 {
			f1 = append(f1, 2*float64(t.hits[class])/float64(t.occurrences[class]))
		}
	}
	for class, ranks := range t.ranks {
		if area, ok := auc(ranks, t.labels, float32(class)); ok {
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
