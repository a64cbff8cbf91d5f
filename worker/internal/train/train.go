package train

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/evaluate"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
	"github.com/polaunch/polaunch/worker/internal/session"
)

// checksumInterval is the most steps between two comparisons of the replicas' weights.
// Each costs one pass over the weights, a small part of one step.
const checksumInterval = 100

// trainer is a session that trains. Everything that decides what it does next is
// the same on all instances, so they reach the same collectives in the same order.
type trainer struct {
	*session.Session
	model    models.Model
	order    data.Order
	steps    int     // in the whole run
	baseRate float64 // the learning rate before its schedule

	device    device.Device
	evaluator *evaluate.Evaluator // nil without test or validation data
	feed      *feed
	results   *replica.Results // of the last call
	held      replica.Arrays   // an earlier call's outputs, if the last was too short to have any
	noOutputs bool             // the user has been told that every call is too short

	folder   *instance.Folder
	store    *checkpoint.Store
	identity checkpoint.Run
	recorder *report.Recorder // the leader's alone
	saver    saver

	selection   selection
	step        int     // steps done
	firstStep   int     // those done before this attempt
	loss        float64 // of the last one
	checked     int     // the step of the last checksum
	savesServed int64
	speed       throughput
	clock       clock
	status      []float32 // see exchange
}

// Run trains a model to the end of its config.
func Run(ctx context.Context, s *session.Session, model models.Model) error {
	t := &trainer{Session: s, model: model}
	defer t.close()
	if err := t.start(ctx); err != nil {
		return err
	}
	// A stop or a crash may have come between this step's save and its evaluation.
	if t.step > 0 {
		if err := t.evaluateIfDue(ctx, 0); err != nil {
			return err
		}
	}
	for t.step < t.steps {
		if err := t.advance(ctx); err != nil {
			return err
		}
	}
	return t.finish(ctx)
}

// advance makes one call to the device, then does whatever falls due after its last step.
func (t *trainer) advance(ctx context.Context) error {
	n := t.callLength(t.step)
	if err := t.call(ctx, n); err != nil {
		return err
	}
	agreed, err := t.exchange(ctx)
	if err != nil {
		return err
	}
	if err := t.recordSteps(ctx, n); err != nil {
		return err
	}
	if err := t.evaluateIfDue(ctx, agreed.stop); err != nil || t.step == t.steps {
		return err
	}
	return t.saveIfDue(ctx, agreed)
}

// evaluateIfDue makes the validation and the evaluation that fall due after a step other than the last, and stops if a signal asks.
func (t *trainer) evaluateIfDue(ctx context.Context, stop syscall.Signal) (err error) {
	if t.step < t.steps && stop == 0 && due(t.step, t.Config.EarlyStopping.EverySteps) {
		stop, err = t.validate(ctx)
	}
	if t.step == t.steps {
		return err
	}
	if err == nil && stop == 0 && due(t.step, t.Config.Evaluation.EverySteps) {
		_, stop, err = t.evaluate(ctx, t.device.LocalWeights(0))
	}
	if err == nil && stop != 0 {
		return t.stop(ctx, stop)
	}
	return err
}

// saveIfDue guards the work done so far, with a checkpoint, a snapshot or a checksum.
func (t *trainer) saveIfDue(ctx context.Context, agreed agreement) error {
	requested := agreed.saves > t.savesServed
	t.savesServed = agreed.saves
	switch {
	case requested || due(t.step, t.Config.Checkpoint.EverySteps):
		return t.beginCheckpoint(ctx, requested)
	case t.saver.phase != idle:
		// No snapshot meanwhile: a restart from it would skip the checkpoint that is under way.
		if !agreed.saving {
			return t.continueCheckpoint(ctx)
		}
	case t.Tables.FitsInSnapshots() && t.In.SnapshotDue(int64(t.step)):
		return t.snapshot(ctx)
	}
	if t.step-t.checked >= checksumInterval {
		return t.checkWeights(ctx)
	}
	return nil
}

func due(step, every int) bool { return every > 0 && step%every == 0 }

// callLength returns the steps in the call that follows a step. It ends early for the
// last step, a checkpoint or an evaluation.
func (t *trainer) callLength(step int) int {
	n := min(t.Config.BatchesPerStep, t.steps-step)
	if t.Tables != nil {
		return min(n, 1) // A step's lookup needs the rows that the step before has updated.
	}
	for _, every := range []int{t.Config.Checkpoint.EverySteps, t.Config.Evaluation.EverySteps, t.Config.EarlyStopping.EverySteps} {
		if every > 0 {
			n = min(n, every-step%every)
		}
	}
	return n
}

// call runs the next n steps on this instance's replicas.
func (t *trainer) call(ctx context.Context, n int) (err error) {
	began := time.Now()
	batch, err := t.feed.take(span{t.step, n}, span{t.step + n, t.callLength(t.step + n)})
	if err != nil {
		return err
	}
	t.clock.spent(trace.Input, t.step+1, began)
	defer t.clock.onDevice(t.step+1, t.clock.mark())
	if t.Tables != nil {
		return t.runWithTables(ctx, batch)
	}
	t.holdOutputs(n)
	t.results, err = t.device.Run(ctx, batch)
	return err
}

// runWithTables takes one step: a lookup, the device's call, and the rows' update.
func (t *trainer) runWithTables(ctx context.Context, batch replica.Arrays) (err error) {
	if err := t.Tables.Train(ctx, t.step, session.KeysOf(t.model.Train), t.feed.current.Samples, batch[models.RowsInput].Float32); err != nil {
		return err
	}
	if t.results, err = t.device.Run(ctx, batch); err != nil {
		return err
	}
	scale := float32(1)
	switch {
	case t.results.Updates[0].Skipped:
		scale = 0
	case t.Config.AccumulationReduction == "mean":
		scale /= float32(t.Config.GradientAccumulation)
	}
	if err := t.Tables.Update(ctx, t.results.Outputs[models.RowsOutput].Float32, scale); err != nil {
		return err
	}
	return t.Tables.Dump(t.Dumps, t.Config.Dump, t.step, t.results.Loss)
}

// evaluate scores weights on the test set, if there is one, and records that. A request to stop cuts it short.
func (t *trainer) evaluate(ctx context.Context, weights []replica.Weight) (result record.Result, stop syscall.Signal, err error) {
	if t.model.Test == nil {
		return result, 0, nil
	}
	if result, stop, err = t.score(ctx, weights, t.model.Test); err == nil && stop == 0 && t.Leader() {
		err = t.recorder.Evaluation(t.step, result.Scores)
	}
	return result, stop, err
}

func (t *trainer) score(ctx context.Context, weights []replica.Weight, set models.Dataset) (record.Result, syscall.Signal, error) {
	defer t.pause(time.Now())
	if err := t.evaluator.Device.SetWeights(weights); err != nil {
		return record.Result{}, 0, err
	}
	return t.evaluator.Score(ctx, set, nil)
}

// pause charges the time since began to evaluation, and leaves it out of the speed.
func (t *trainer) pause(began time.Time) {
	t.speed.exclude(time.Since(began))
	t.clock.spent(trace.Evaluation, t.step, began)
}

// stop saves, and returns the error that ends an interrupted run. Exiting with 0 would call it complete.
func (t *trainer) stop(ctx context.Context, signal syscall.Signal) error {
	if err := t.checkpoint(ctx); err != nil {
		return err
	}
	timelines, err := t.gatherTimelines(ctx)
	if err != nil {
		return err
	}
	if err := t.Lead(ctx, func() error { return t.writeTrace(ctx, timelines) }); err != nil {
		return err
	}
	err = fmt.Errorf("stopped after step %d of %d, with a checkpoint; continue with --resume --out %s", t.step, t.steps, t.Out)
	return &fault.Stopped{Signal: signal, Err: err}
}

func (t *trainer) close() {
	_ = t.Tables.Close() // Nothing in its files is needed again.
	if t.feed != nil {
		_ = t.feed.wait() // No step will use that batch.
	}
	_ = t.saver.wait() // Unless the run has failed for another reason, it has been seen.
	if t.recorder != nil {
		_ = t.recorder.Close()
	}
	if t.evaluator != nil {
		t.evaluator.Device.Close()
	}
	if t.device.Executable != nil {
		t.device.Close()
	}
}
