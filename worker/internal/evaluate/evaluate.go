// Package evaluate runs a model forward over a data set, for a training's scores and for polaunch infer.
package evaluate

import (
	"context"
	"fmt"
	"math"
	"slices"
	"syscall"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/session"
)

// Evaluator runs a model forward over a data set.
type Evaluator struct {
	*session.Session
	Device device.Device
	schema data.Schema
	inputs *device.Inputs
}

// New compiles the forward graph of a model that has a Test or a Validation.
func New(s *session.Session, model models.Model) (*Evaluator, error) {
	samples := 0
	for _, set := range []models.Dataset{model.Test, model.Validation} {
		if set != nil {
			samples = max(samples, set.Len())
		}
	}
	d, microBatches, err := device.CompileForward(s.Config, model, s.Mode, samples)
	if err != nil {
		return nil, err
	}
	return &Evaluator{s, d, model.Schema, d.NewInputs(microBatches*s.In.LocalReplicas(), s.Config.MicroBatch)}, nil
}

// Loss gives every instance the mean loss of a set.
func (e *Evaluator) Loss(ctx context.Context, set models.Dataset) (loss float64, stop syscall.Signal, err error) {
	sum := accumulator{schema: e.schema}
	stop, err = e.run(ctx, set, 0, func(s sample) error {
		sum.add(s)
		return nil
	})
	return *sum.scores().TestLoss, stop, err
}

// Score gives the leader a set's scores, and passes its predictions, in order, to the leader's out if that is not nil.
func (e *Evaluator) Score(ctx context.Context, set models.Dataset, out models.Predictions) (result record.Result, stop syscall.Signal, err error) {
	outputs := e.Device.Outputs
	if outputs > mostRanked && e.Mode != config.Inference {
		outputs = 0
	}
	sum := accumulator{schema: e.schema, classifies: e.Device.Classifies, single: e.Device.Outputs > 0}
	baseline, n := sum, 0
	var guess func(sample) sample
	if e.schema.Baseline != nil {
		guess = baselineOf(e.schema)
	}
	stop, err = e.run(ctx, set, outputs, func(s sample) error {
		if n++; !e.Leader() {
			return nil
		}
		if sum.add(s); guess != nil {
			baseline.add(guess(s))
		}
		switch {
		case out == nil:
			return nil
		case math.IsNaN(float64(s.prediction)):
			return fault.Inputf("%s: sample %d gives scores that are not finite; look for a value far outside the training data's range", e.Data, n)
		case outputs == 0:
			return out.Write([]float32{s.prediction})
		}
		return out.Write(s.outputs)
	})
	if sum.n > 0 {
		result.Scores = sum.scores()
	}
	if baseline.n > 0 {
		result.Baseline = baseline.scores()
	}
	return result, stop, err
}

// sampleFields is the number of a sample's fields that travel before its outputs.
const sampleFields = 4

// run passes every sample to use exactly once, with so many of its outputs. It ends early, on all instances, if a signal has asked one to stop.
//
// Each call to the device takes the next samples, cut evenly between the instances. All gather the
// results and see them in the samples' order, so the scores do not depend on the layout.
func (e *Evaluator) run(ctx context.Context, set models.Dataset, outputs int, use func(sample) error) (syscall.Signal, error) {
	each, size := len(e.inputs.Samples), sampleFields+outputs
	width := 1 + each*size // an instance's signal to stop, and its results
	results := make([]float32, width*e.In.Count())
	for first := 0; first < set.Len(); first += each * e.In.Count() {
		mine := device.Nth(results, e.In.Index(), e.In.Count())
		if err := e.call(ctx, set, first+e.In.Index()*each, mine[1:]); err != nil {
			return 0, err
		}
		mine[0] = float32(e.Signals.Stop.Load())
		if err := collective.AllGather(ctx, e.Peers, results, nil); err != nil {
			return 0, err
		}
		for theirs := range slices.Chunk(results, width) {
			if theirs[0] != 0 {
				return syscall.Signal(theirs[0]), nil
			}
		}
		for i := range min(each*e.In.Count(), set.Len()-first) {
			r := results[i/each*width+1+i%each*size:][:size]
			if err := use(sample{r[0], r[1], r[2], r[3], r[sampleFields:]}); err != nil {
				return 0, err
			}
		}
	}
	return 0, nil
}

// call runs the device once, on the samples from first on. Past the end of the set it repeats the last one.
func (e *Evaluator) call(ctx context.Context, set models.Dataset, first int, results []float32) error {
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
	file, isFile := set.(models.FileData)
	for i, n := 0, len(samples); i < n; i++ {
		s := predictSample(device.Nth(scores, i, n), device.Nth(labels, i, n))
		if isFile && e.schema.Context == 0 { // A table knows of labels that the device cannot take.
			if s.label = file.Label(samples[i]); !(s.label >= 0) {
				s.accuracy = 0
			}
		}
		result := device.Nth(results, i, n)
		result[0], result[1], result[2], result[3] = float32(mean(device.Nth(losses, i, n))), s.accuracy, s.prediction, s.label
		copy(result[sampleFields:], device.Nth(scores, i, n))
	}
	return nil
}

// predictSample holds one sample's scores to its labels. Either may be empty. Scores that are not finite predict NaN.
func predictSample(scores []float32, labels []int32) (s sample) {
	for i, label := range labels {
		class := argmax(device.Nth(scores, i, len(labels)))
		if len(scores) == 1 {
			class = int(Bit(scores[0] > 0))
		}
		s.accuracy += Bit(class == int(label))
		s.prediction, s.label = float32(class), float32(label)
	}
	if s.accuracy /= float32(max(len(labels), 1)); len(labels) == 0 {
		s.prediction = float32(mean(scores))
	}
	if !kernel.Best().Finite(scores) {
		s.accuracy, s.prediction = 0, float32(math.NaN())
	}
	return s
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
