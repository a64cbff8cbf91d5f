// Package evaluate runs a model forward over a data set, for a training's scores and for polaunch infer.
package evaluate

import (
	"context"
	"fmt"
	"math"
	"slices"
	"syscall"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/session"
)

// Evaluator runs a model forward over a data set.
type Evaluator struct {
	*session.Session
	Device device.Device
	inputs *device.Inputs
}

// New compiles the forward graph of a model that has a Test.
func New(s *session.Session, model models.Model) (*Evaluator, error) {
	d, microBatches, err := device.CompileForward(s.Config, model, s.Mode)
	if err != nil {
		return nil, err
	}
	return &Evaluator{s, d, d.NewInputs(microBatches*s.In.LocalReplicas(), s.Config.MicroBatch)}, nil
}

// What each sample comes to.
const (
	sampleLoss       = iota
	sampleAccuracy   // the share of its labels that were predicted
	samplePrediction // the last class predicted, or else its only score
	sampleLabel      // the first, kept for the AUC
	sampleFields
)

// Run scores every sample exactly once, and passes the predictions, in order, to predicted
// if that is not nil. It ends early, on all instances, if a signal has asked one to stop.
//
// Each call to the device takes the next samples, cut evenly between the instances. All gather the
// results and add them in the samples' order, so the scores do not depend on the layout.
func (e *Evaluator) Run(ctx context.Context, set models.Dataset, predicted func(float32)) (scores record.Scores, stop syscall.Signal, err error) {
	each := len(e.inputs.Samples)
	width := 1 + each*sampleFields // an instance's signal to stop, and its results
	results := make([]float32, width*e.In.Count())
	var loss, accuracy float64
	var logits, labels []float32
	for first := 0; first < set.Len(); first += each * e.In.Count() {
		mine := device.Nth(results, e.In.Index(), e.In.Count())
		if err := e.score(ctx, set, first+e.In.Index()*each, mine[1:]); err != nil {
			return scores, 0, err
		}
		mine[0] = float32(e.Signals.Stop.Load())
		if err := collective.AllGather(ctx, e.Peers, results, nil); err != nil {
			return scores, 0, err
		}
		for theirs := range slices.Chunk(results, width) {
			if theirs[0] != 0 {
				return scores, syscall.Signal(theirs[0]), nil
			}
		}
		for i := range min(each*e.In.Count(), set.Len()-first) {
			sample := results[i/each*width+1+i%each*sampleFields:]
			loss += float64(sample[sampleLoss])
			accuracy += float64(sample[sampleAccuracy])
			if e.Device.Ranks && e.Leader() {
				logits, labels = append(logits, sample[samplePrediction]), append(labels, sample[sampleLabel])
			}
			if predicted != nil {
				predicted(sample[samplePrediction])
			}
		}
	}
	scores.TestLoss = new(loss / float64(set.Len()))
	if e.Device.Classifies {
		scores.TestAccuracy = new(accuracy / float64(set.Len()))
	}
	if area, ok := AUC(logits, labels); ok {
		scores.TestAUC = &area
	}
	return scores, 0, nil
}

// score runs one call on the samples from first on. Past the end of the set it repeats the last one.
func (e *Evaluator) score(ctx context.Context, set models.Dataset, first int, results []float32) error {
	samples := e.inputs.Samples
	for i := range samples {
		samples[i] = min(first+i, set.Len()-1)
	}
	if err := e.Fill(e.inputs, set); err != nil {
		return fmt.Errorf("fill the batch from test sample %d: %w", samples[0], err)
	}
	if err := e.Tables.Lookup(ctx, session.KeysOf(set), samples, e.inputs.Batch[models.RowsInput].Float32); err != nil {
		return err
	}
	out, err := e.Device.Run(ctx, e.inputs.Batch)
	if err != nil {
		return err
	}
	losses, scores, labels := out.Outputs[device.LossOutput].Float32, out.Outputs[device.ScoresOutput].Float32, out.Outputs[device.LabelsOutput].Int32
	n := len(samples)
	for i := range n {
		result := results[i*sampleFields:]
		result[sampleLoss] = mean(device.Nth(losses, i, n))
		result[sampleAccuracy], result[samplePrediction] = judge(device.Nth(scores, i, n), device.Nth(labels, i, n))
		if e.Device.Ranks {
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
		return Bit((scores[0] > 0) == (labels[0] == 1)), scores[0]
	}
	hits, class := 0, 0
	for i, label := range labels {
		if class = argmax(device.Nth(scores, i, len(labels))); class == int(label) {
			hits++
		}
	}
	return float32(hits) / float32(len(labels)), float32(class)
}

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

// Bit is 1 for true and 0 for false.
func Bit(set bool) float32 {
	if set {
		return 1
	}
	return 0
}
