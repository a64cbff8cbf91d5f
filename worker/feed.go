package worker

import (
	"fmt"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
)

// inputs is room for the samples of one call.
type inputs struct {
	samples []int
	batch   replica.Arrays
}

// newInputs makes room for a number of micro batches of the given size.
func (d device) newInputs(microBatches, size int) *inputs {
	in := &inputs{samples: make([]int, microBatches*size), batch: replica.Arrays{}}
	for name, spec := range d.Inputs() {
		if n := microBatches * elements(spec.Shape); spec.DType == replica.Int32 {
			in.batch[name] = replica.Array{Int32: make([]int32, n)}
		} else {
			in.batch[name] = replica.Array{Float32: make([]float32, n)}
		}
	}
	return in
}

// resize sets the number of samples, up to that which the room was made for.
func (in *inputs) resize(samples int) {
	most := cap(in.samples)
	in.samples = in.samples[:samples]
	for name, a := range in.batch {
		in.batch[name] = replica.Array{
			Float32: a.Float32[:cap(a.Float32)/most*samples],
			Int32:   a.Int32[:cap(a.Int32)/most*samples],
		}
	}
}

// load writes the chosen samples of a set into in. A program's Fill finds zeros, since whatever it
// left unwritten would otherwise depend on the layout and on restarts. The built-in sets write everything.
func (s *session) load(in *inputs, set Dataset) error {
	if s.cfg.Model.Type == config.Custom {
		for _, a := range in.batch {
			clear(a.Float32)
			clear(a.Int32)
		}
	}
	return set.Fill(in.batch, in.samples)
}

// span is consecutive steps: the first, counted from 0, and how many.
type span struct{ first, n int }

// feed fills the inputs of training. With prefetch there is a second set of
// buffers, which a goroutine fills while the device works on the first.
type feed struct {
	trainer        *trainer
	current, spare *inputs
	ahead          chan error // the result of the fill that is under way, if one is
}

func newFeed(t *trainer) *feed {
	microBatches := min(t.cfg.BatchesPerStep, t.steps) * t.cfg.GradientAccumulation * t.in.LocalReplicas()
	f := &feed{trainer: t, current: t.device.newInputs(microBatches, t.cfg.MicroBatch)}
	if t.cfg.Prefetch {
		f.spare = t.device.newInputs(microBatches, t.cfg.MicroBatch)
	}
	return f
}

// take returns the inputs for now, which must be the next of the call before.
func (f *feed) take(now, next span) (arrays replica.Arrays, err error) {
	if f.ahead == nil {
		err = f.fill(f.current, now)
	} else {
		err = f.settle()
		f.current, f.spare = f.spare, f.current
	}
	if err == nil && f.spare != nil && next.n > 0 {
		done, spare := make(chan error, 1), f.spare
		f.ahead = done
		go func() { done <- f.fill(spare, next) }()
	}
	return f.current.batch, err
}

// fill loads this instance's share of each step's global batch, which is laid out [accumulation][replica][sample].
func (f *feed) fill(in *inputs, steps span) error {
	t := f.trainer
	accumulation := t.cfg.GradientAccumulation
	rounds := steps.n * accumulation
	in.resize(rounds * t.in.LocalReplicas() * t.cfg.MicroBatch)
	for i := range rounds {
		position := (i%accumulation*t.in.Replicas() + t.in.ReplicaOffset()) * t.cfg.MicroBatch
		t.order.Fill(nth(in.samples, i, rounds), steps.first+i/accumulation, position)
	}
	if err := t.load(in, t.model.Train); err != nil {
		return fmt.Errorf("fill the batch of step %d: %w", steps.first+1, err)
	}
	return nil
}

// settle waits for the fill that is under way, if one is.
func (f *feed) settle() (err error) {
	if f.ahead != nil {
		err, f.ahead = <-f.ahead, nil
	}
	return err
}
