package worker

import (
	"context"
	"fmt"
	"math"
	"slices"
	"syscall"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/worker/internal/auc"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// evaluator runs a model forward over a data set.
type evaluator struct {
	*session
	device device
	inputs *inputs
}

func (s *session) newEvaluator(model Model) (*evaluator, error) {
	d, microBatches, err := compileForward(s.cfg, model, s.Mode)
	if err != nil {
		return nil, err
	}
	return &evaluator{s, d, d.newInputs(microBatches*s.in.LocalReplicas(), s.cfg.MicroBatch)}, nil
}

// What each sample comes to.
const (
	sampleLoss       = iota
	sampleAccuracy   // the share of its labels that were predicted
	samplePrediction // the last class predicted, or else its only score
	sampleLabel      // the first, kept for the AUC
	sampleFields
)

// run scores every sample exactly once, and passes the predictions, in order, to predicted
// if that is not nil. It ends early, on all instances, if a signal has asked one to stop.
//
// Each call to the device takes the next samples, cut evenly between the instances. All gather the
// results and add them in the samples' order, so the scores do not depend on the layout.
func (e *evaluator) run(ctx context.Context, set Dataset, predicted func(float32)) (scores record.Scores, stop syscall.Signal, err error) {
	each := len(e.inputs.samples)
	width := 1 + each*sampleFields // an instance's signal to stop, and its results
	results := make([]float32, width*e.in.Count())
	var loss, accuracy float64
	var logits, labels []float32
	for first := 0; first < set.Len(); first += each * e.in.Count() {
		mine := nth(results, e.in.Index(), e.in.Count())
		if err := e.score(ctx, set, first+e.in.Index()*each, mine[1:]); err != nil {
			return scores, 0, err
		}
		mine[0] = float32(e.requests.stop.Load())
		if err := collective.AllGather(ctx, e.peers, results, nil); err != nil {
			return scores, 0, err
		}
		for news := range slices.Chunk(results, width) {
			if news[0] != 0 {
				return scores, syscall.Signal(news[0]), nil
			}
		}
		for i := range min(each*e.in.Count(), set.Len()-first) {
			sample := results[i/each*width+1+i%each*sampleFields:]
			loss += float64(sample[sampleLoss])
			accuracy += float64(sample[sampleAccuracy])
			if e.device.ranks && e.leader() {
				logits, labels = append(logits, sample[samplePrediction]), append(labels, sample[sampleLabel])
			}
			if predicted != nil {
				predicted(sample[samplePrediction])
			}
		}
	}
	scores.TestLoss = new(loss / float64(set.Len()))
	if e.device.classifies {
		scores.TestAccuracy = new(accuracy / float64(set.Len()))
	}
	if area, ok := auc.Of(logits, labels); ok {
		scores.TestAUC = &area
	}
	return scores, 0, nil
}

// score runs one call on the samples from first on. Past the end of the set it repeats the last one.
func (e *evaluator) score(ctx context.Context, set Dataset, first int, results []float32) error {
	samples := e.inputs.samples
	for i := range samples {
		samples[i] = min(first+i, set.Len()-1)
	}
	if err := e.load(e.inputs, set); err != nil {
		return fmt.Errorf("fill the batch from test sample %d: %w", samples[0], err)
	}
	if err := e.tables.Lookup(ctx, keysOf(set), samples, e.inputs.batch[rowsInput].Float32); err != nil {
		return err
	}
	out, err := e.device.Run(ctx, e.inputs.batch)
	if err != nil {
		return err
	}
	losses, scores, labels := out.Outputs[lossOutput].Float32, out.Outputs[scoresOutput].Float32, out.Outputs[labelsOutput].Int32
	n := len(samples)
	for i := range n {
		result := results[i*sampleFields:]
		result[sampleLoss] = mean(nth(losses, i, n))
		result[sampleAccuracy], result[samplePrediction] = judge(nth(scores, i, n), nth(labels, i, n))
		if e.device.ranks {
			result[sampleLabel] = float32(labels[i])
		}
	}
	return nil
}

// judge holds one sample's scores to its labels. Either may be empty. Scores that are not finite predict NaN.
func judge(scores []float32, labels []int32) (accuracy, prediction float32) {
	if !kernel.Best().Finite(scores) {
		return 0, float32(math.NaN())
	}
	if len(labels) == 0 {
		return 0, mean(scores)
	}
	if len(scores) == 1 {
		return bit((scores[0] > 0) == (labels[0] == 1)), scores[0]
	}
	hits, class := 0, 0
	for i, label := range labels {
		if class = argmax(nth(scores, i, len(labels))); class == int(label) {
			hits++
		}
	}
	return float32(hits) / float32(len(labels)), float32(class)
}

// nth returns the i-th of n equal slices.
func nth[T any](all []T, i, n int) []T { return all[i*(len(all)/n):][:len(all)/n] }

func mean(values []float32) float32 {
	sum := 0.0
	for _, v := range values {
		sum += float64(v)
	}
	return float32(sum / float64(len(values)))
}

func argmax(values []float32) (best int) {
	for i, v := range values {
		if v > values[best] {
			best = i
		}
	}
	return best
}
