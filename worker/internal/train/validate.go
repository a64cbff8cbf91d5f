package train

import (
	"context"
	"math"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
)

// selection is the search for the weights that do best on the validation data. It is part of the run's
// state. Each instance holds its share of both tensors, which are all the weights laid end to end.
type selection struct {
	checkpoint.Selection
	// average is a moving one over the validations, and is what they score. It does not feed back into training.
	average, best []float32
}

// newSelection has no tensors for a run without validation data.
func (t *trainer) newSelection() (s selection) {
	if from, to := t.shareRange(); t.model.Validation != nil {
		s.average, s.best = make([]float32, to-from), make([]float32, to-from)
	}
	return s
}

func (t *trainer) selectionPieces(s selection) []checkpoint.Piece {
	from, _ := t.shareRange()
	if len(s.best) == 0 {
		return nil
	}
	return []checkpoint.Piece{{Name: "validation/average", Offset: from, Values: s.average}, {Name: "validation/best", Offset: from, Values: s.best}}
}

// validate scores the average of the weights, unless this step has been, and keeps it if it is the best so far.
// A request to stop leaves the selection as it was. It never writes to the selection's tensors, which a save may be reading.
func (t *trainer) validate(ctx context.Context) (stop syscall.Signal, err error) {
	s := &t.selection
	if t.model.Validation == nil || s.Validated == t.step {
		return 0, nil
	}
	defer t.pause(time.Now())
	average := make([]float32, 0, len(s.average))
	for _, p := range t.share(t.device.LocalWeights(0)) {
		average = append(average, p.Values...)
	}
	// The first validations weigh the past less, so that the average soon leaves the starting weights behind.
	n := float64((t.step - 1) / t.Config.EarlyStopping.EverySteps)
	if past := float32(min(t.Config.EarlyStopping.Averaging, n/(n+3))); past > 0 {
		for i, w := range average {
			average[i] = float32(past*s.average[i]) + float32((1-past)*w) // The conversions forbid a fused multiply-add.
		}
	}
	weights, err := t.joinShares(ctx, average)
	if err == nil {
		err = t.evaluator.Device.SetWeights(weights)
	}
	if err != nil {
		return 0, err
	}
	loss, stop, err := t.evaluator.Loss(ctx, t.model.Validation)
	if err != nil || stop != 0 {
		return stop, err
	}
	if loss = min(loss, math.MaxFloat64); math.IsNaN(loss) {
		loss = math.MaxFloat64 // which a manifest can spell
	}
	if s.average, s.Validated = average, t.step; s.BestStep == 0 || loss < s.BestLoss {
		s.best, s.BestStep, s.BestLoss = average, t.step, loss
	}
	if t.stopIfNoBetter() && t.Leader() {
		t.recorder.EndEarly(t.step)
	}
	if t.Leader() {
		err = t.recorder.Validation(t.step, loss)
	}
	return 0, err
}

// stopIfNoBetter ends the run here if it has no length of its own, and the validation loss has stopped improving.
func (t *trainer) stopIfNoBetter() (stopped bool) {
	if s, e := t.selection, t.Config.EarlyStopping; t.Config.StopsEarly() && s.Validated-s.BestStep >= e.Patience*e.EverySteps {
		t.steps, stopped = t.step, true
	}
	return stopped
}

// joinShares returns the whole weights, of which each instance gives its share.
func (t *trainer) joinShares(ctx context.Context, mine []float32) ([]replica.Weight, error) {
	flat, weights := t.device.EmptyWeights()
	from, _ := t.shareRange()
	copy(flat[from:], mine)
	return weights, collective.AllGather(ctx, t.Peers, flat, t.shareSizes(len(flat)))
}
