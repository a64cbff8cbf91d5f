package train

import (
	"context"
	"fmt"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/evaluate"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

// agreement is what all instances know after an exchange.
type agreement struct {
	stop   syscall.Signal // that has asked some instance to, or 0
	saves  int64          // the most requests for a checkpoint that any has had
	saving bool           // some instance is still writing
}

// An instance's status is a header, then its losses as [step][local replica].
const (
	statusStop = iota
	statusSaves
	statusSaving
	statusHeader
)

// exchange is the one collective that the trainer adds to a call. It gathers instead
// of summing, so that the losses add in the order of the replicas on any layout.
func (t *trainer) exchange(ctx context.Context) (agreed agreement, err error) {
	defer t.clock.spent(trace.Collectives, t.step+1, time.Now())
	saving, err := t.saver.busy()
	if err != nil {
		return agreed, err
	}
	width := statusHeader + len(t.results.Loss)
	t.status = slices.Grow(t.status[:0], width*t.In.Count())[:width*t.In.Count()]
	mine := device.Nth(t.status, t.In.Index(), t.In.Count())
	mine[statusStop], mine[statusSaves], mine[statusSaving] = float32(t.Signals.Stop.Load()), float32(t.Signals.Saves.Load()), evaluate.Bit(saving)
	copy(mine[statusHeader:], t.results.Loss)
	if err := collective.AllGather(ctx, t.Peers, t.status, nil); err != nil {
		return agreed, err
	}
	for status := range slices.Chunk(t.status, width) {
		agreed.stop = max(agreed.stop, syscall.Signal(status[statusStop]))
		agreed.saves = max(agreed.saves, int64(status[statusSaves]))
		agreed.saving = agreed.saving || status[statusSaving] != 0
	}
	return agreed, nil
}

// recordSteps counts the n steps of the last exchange as done.
func (t *trainer) recordSteps(ctx context.Context, n int) error {
	for k := range n {
		sum := 0.0
		for i := range t.In.Count() {
			for _, loss := range device.Nth(device.Nth(t.status, i, t.In.Count())[statusHeader:], k, n) {
				sum += float64(loss)
			}
		}
		t.step, t.loss = t.step+1, sum/float64(t.In.Replicas())
		if t.Leader() {
			if err := t.recorder.Step(t.metrics(k)); err != nil {
				return err
			}
		}
		if math.IsNaN(t.loss) || math.IsInf(t.loss, 0) {
			return t.diverged(ctx, fmt.Sprintf("the loss is %v at step %d", t.loss, t.step))
		}
	}
	t.speed.count(t.step-n, n, time.Now())
	t.In.Progress(int64(t.step), int64(t.step-t.firstStep)*int64(t.Config.GlobalBatch/t.In.Count()))
	return nil
}

// metrics describes the last step done, which was the k-th of its call.
func (t *trainer) metrics(k int) record.Step {
	update, rule := t.results.Updates[k], &t.Config.Optimizer
	line := record.Step{Step: t.step, Loss: t.loss, LR: t.baseRate * rule.Schedule.Factor(t.step), GradNorm: update.GradNorm}
	if rule.LossScaling == optimizer.AutoLossScaling {
		line.LossScale = float64(update.LossScale)
	}
	return line
}

// diverged returns the error that every instance ends with, once the leader has the fatal step on record.
func (t *trainer) diverged(ctx context.Context, symptom string) error {
	if err := t.waitForCheckpoint(ctx); err != nil {
		return err
	}
	if err := t.Lead(ctx, func() error { return t.recorder.Close() }); err != nil {
		return err
	}
	return fault.Errorf(fault.Permanent, "training diverged: %s; lower optimizer.lr, set optimizer.max_grad_norm, "+
		"or set fp_exceptions to find the op", symptom)
}
