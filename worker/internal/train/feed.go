package train

import (
	"fmt"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/device"
)

// span is consecutive steps: the first, counted from 0, and how many.
type span struct{ first, n int }

// feed fills the inputs of training. With prefetch there is a second set of
// buffers, which a goroutine fills while the device works on the first.
type feed struct {
	trainer        *trainer
	current, spare *device.Inputs
	ahead          chan error // the result of the fill that is under way, if one is
}

func newFeed(t *trainer) *feed {
	microBatches := min(t.Config.BatchesPerStep, t.steps) * t.Config.GradientAccumulation * t.In.LocalReplicas()
	f := &feed{trainer: t, current: t.device.NewInputs(microBatches, t.Config.MicroBatch)}
	if t.Config.Prefetch {
		f.spare = t.device.NewInputs(microBatches, t.Config.MicroBatch)
	}
	return f
}

// take returns the inputs for now, which must be the next of the call before.
func (f *feed) take(now, next span) (arrays replica.Arrays, err error) {
	if f.ahead == nil {
		err = f.fill(f.current, now)
	} else {
		err = f.wait()
		f.current, f.spare = f.spare, f.current
	}
	if err == nil && f.spare != nil && next.n > 0 {
		done, spare := make(chan error, 1), f.spare
		f.ahead = done
		go func() { done <- f.fill(spare, next) }()
	}
	return f.current.Batch, err
}

// fill loads this instance's share of each step's global batch, which is laid out [accumulation][replica][sample].
func (f *feed) fill(in *device.Inputs, steps span) error {
	t := f.trainer
	accumulation := t.Config.GradientAccumulation
	rounds := steps.n * accumulation
	in.Resize(rounds * t.In.LocalReplicas() * t.Config.MicroBatch)
	for i := range rounds {
		position := (i%accumulation*t.In.Replicas() + t.In.ReplicaOffset()) * t.Config.MicroBatch
		t.order.Fill(device.Nth(in.Samples, i, rounds), steps.first+i/accumulation, position)
	}
	if err := t.Fill(in, t.model.Train); err != nil {
		return fmt.Errorf("fill the batch of step %d: %w", steps.first+1, err)
	}
	return nil
}

// wait waits for the fill that is under way, if one is.
func (f *feed) wait() (err error) {
	if f.ahead != nil {
		err, f.ahead = <-f.ahead, nil
	}
	return err
}
