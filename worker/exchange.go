package worker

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
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

// agreement is what all instances know after an exchange.
type agreement struct {
	stop   syscall.Signal // that has asked some instance to, or 0
	saves  int64          // the most requests for a checkpoint that any has had
	saving bool           // some instance is still writing
}

// An instance's news is a header, then its losses as [step][local replica].
const (
	newsStop = iota
	newsSaves
	newsSaving
	newsHeader
)

// exchange is the one collective that the trainer adds to a call. It gathers instead
// of summing, so that the losses add in the order of the replicas on any layout.
func (t *trainer) exchange(ctx context.Context) (agreed agreement, err error) {
	defer t.clock.spent(trace.Collectives, t.step+1, time.Now())
	saving, err := t.saver.busy()
	if err != nil {
		return agreed, err
	}
	width := newsHeader + len(t.results.Loss)
	t.news = slices.Grow(t.news[:0], width*t.in.Count())[:width*t.in.Count()]
	mine := nth(t.news, t.in.Index(), t.in.Count())
	mine[newsStop], mine[newsSaves], mine[newsSaving] = float32(t.requests.stop.Load()), float32(t.requests.saves.Load()), bit(saving)
	copy(mine[newsHeader:], t.results.Loss)
	if err := collective.AllGather(ctx, t.peers, t.news, nil); err != nil {
		return agreed, err
	}
	for news := range slices.Chunk(t.news, width) {
		agreed.stop = max(agreed.stop, syscall.Signal(news[newsStop]))
		agreed.saves = max(agreed.saves, int64(news[newsSaves]))
		agreed.saving = agreed.saving || news[newsSaving] != 0
	}
	return agreed, nil
}

func bit(set bool) float32 {
	if set {
		return 1
	}
	return 0
}

// recordSteps counts the n steps of the last exchange as done.
func (t *trainer) recordSteps(ctx context.Context, n int) error {
	for k := range n {
		sum := 0.0
		for i := range t.in.Count() {
			for _, loss := range nth(nth(t.news, i, t.in.Count())[newsHeader:], k, n) {
				sum += float64(loss)
			}
		}
		t.step, t.loss = t.step+1, sum/float64(t.in.Replicas())
		if t.leader() {
			if err := t.recorder.Step(t.metrics(k)); err != nil {
				return err
			}
		}
		if math.IsNaN(t.loss) || math.IsInf(t.loss, 0) {
			return t.diverged(ctx, fmt.Sprintf("the loss is %v at step %d", t.loss, t.step))
		}
	}
	t.speed.count(t.step-n, n, time.Now())
	t.in.Progress(int64(t.step), int64(t.step-t.firstStep)*int64(t.cfg.GlobalBatch/t.in.Count()))
	return nil
}

// metrics describes the last step done, which was the k-th of its call.
func (t *trainer) metrics(k int) record.Step {
	update, rule := t.results.Updates[k], &t.cfg.Optimizer
	line := record.Step{Step: t.step, Loss: t.loss, LR: t.baseRate * rule.Schedule.Factor(t.step), GradNorm: update.GradNorm}
	if rule.LossScaling == optimizer.AutoLossScaling {
		line.LossScale = float64(update.LossScale)
	}
	return line
}

// diverged returns the error that every instance ends with, once the leader has the fatal step on record.
func (t *trainer) diverged(ctx context.Context, symptom string) error {
	if err := t.settleCheckpoint(ctx); err != nil {
		return err
	}
	if err := t.lead(ctx, func() error { return t.recorder.Close() }); err != nil {
		return err
	}
	return fault.Errorf(fault.Permanent, "training diverged: %s; lower optimizer.lr, set optimizer.max_grad_norm, "+
		"or set fp_exceptions to find the op", symptom)
}
