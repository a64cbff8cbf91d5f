package update

import (
	"cmp"
	"context"
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// Result describes a finished step.
type Result struct {
	// Skipped is set, on all replicas, when automatic loss scaling dropped the update.
	Skipped bool
	// GradNorm is the gradients' norm before clipping. It is measured only for
	// clipping and automatic loss scaling, and is 0 without them.
	GradNorm float64
	// LossScale is the factor that the backward pass used.
	LossScale float32
	// Overflowed is set when a half weight, accumulator or state overflowed on this replica.
	Overflowed bool
}

// LossScale returns the factor by which the next backward pass must multiply the loss.
func (u *Updater) LossScale() float32 { return float32(u.counters.scale(u.optimizer.LossScaling)) }

// Begin starts a step, counted from 0. The step decides the scheduled learning
// rate, and with the seed, all random rounding.
func (u *Updater) Begin(seed uint64, step int) {
	u.seed, u.step = seed, step
	u.overflowed.Store(false)
	if o := u.exchange.overlap; o != nil {
		o.begin()
	}
	if !u.plan.Combined() {
		return
	}
	// Turn the velocity v into the gradient that would have the effect of μv.
	units := u.units() / cmp.Or(u.optimizer.VelocityScaling, 1)
	for i := range u.rules {
		r, v := &u.rules[i], u.Gradient(i)
		u.kernels.Scale(v, v, float32(*r.values.Momentum*units/r.gain(u.counters.Updates+1)))
	}
}

// units returns what one replica's accumulator holds for a gradient of 1.
func (u *Updater) units() float64 {
	if u.plan.cfg.SumMicroBatches {
		return float64(u.LossScale())
	}
	return float64(u.LossScale()) * float64(u.plan.cfg.MicroBatches)
}

// Accumulated must follow each micro batch's write to Gradient(i). It rounds a
// float16 accumulator, and after the last micro batch lets the reduction start.
// Different tensors may be reported from different goroutines, in any order.
func (u *Updater) Accumulated(i, micro int) {
	if u.optimizer.AccumulatorType == optimizer.Float16 || u.halfCombined() {
		r := u.rounding(random.RoundState, i, kernel.Float16)
		r.Stream = r.Stream.Sub(slotCount).Sub(uint64(micro)).Sub(uint64(u.group.Rank()))
		u.noteOverflow(u.kernels.Round(u.Gradient(i), u.Gradient(i), r))
	}
	if o := u.exchange.overlap; o != nil && micro == u.plan.cfg.MicroBatches-1 {
		o.ready(i)
	}
}

func (u *Updater) halfCombined() bool {
	return u.plan.Combined() && u.optimizer.VelocityType == optimizer.Float16
}

// Finish reduces the gradients and updates the weights. It is collective.
// overflowed tells whether this replica's forward or backward passes overflowed.
// Afterwards the gradient buffer holds nothing of use.
func (u *Updater) Finish(ctx context.Context, overflowed bool) (Result, error) {
	if err := u.exchange.reduce(ctx); err != nil {
		return Result{}, err
	}
	result, err := u.inspect(ctx, overflowed || u.overflowed.Load())
	if err != nil || result.Skipped {
		return result, err
	}
	clip := 1.0
	if limit := u.optimizer.MaxGradNorm; limit > 0 {
		clip = limit / max(limit, result.GradNorm)
	}
	u.counters.Updates++
	schedule := u.optimizer.Schedule.Factor(u.step + 1)
	for i := range u.rules {
		u.rules[i].prepare(&u.optimizer, u.counters.Updates, schedule, clip*u.gradScale(i))
	}
	u.publishOwn()
	u.ipus.run(u.applyRule)
	if u.trustNorms != nil {
		if err := u.finishLAMB(ctx); err != nil {
			return result, err
		}
	}
	result.Overflowed = u.overflowed.Load()
	if err := u.exchange.gather(ctx); err != nil {
		return result, err
	}
	u.own = nil
	return result, nil
}

// gradScale turns tensor i's reduced gradient into that of the mean loss.
func (u *Updater) gradScale(i int) float64 {
	return 1 / (u.units() * float64(u.plan.splits[u.plan.tensors[i].split].Size))
}

// inspect measures the gradients' norm if the optimizer needs it, and decides whether to skip the step.
func (u *Updater) inspect(ctx context.Context, overflowed bool) (Result, error) {
	auto := u.optimizer.LossScaling == optimizer.AutoLossScaling
	if !auto && u.optimizer.MaxGradNorm == 0 {
		return Result{LossScale: u.LossScale()}, nil
	}
	overflowed, err := u.gradNorms.measure(ctx, overflowed)
	if err != nil {
		return Result{}, err
	}
	var squares float64
	for i := range u.rules {
		squares += float64(u.gradNorms.squares(0, i, allGroups) * u.gradScale(i) * u.gradScale(i))
	}
	result := Result{GradNorm: math.Sqrt(squares), LossScale: u.LossScale(), Overflowed: u.overflowed.Load()}
	if auto {
		result.Skipped = overflowed || math.IsNaN(squares) || math.IsInf(squares, 0)
		u.counters.adapt(result.Skipped)
	}
	return result, nil
}

// finishLAMB steps along the directions that the rule left in the gradient buffer.
func (u *Updater) finishLAMB(ctx context.Context) error {
	if _, err := u.trustNorms.measure(ctx, false); err != nil {
		return err
	}
	for i := range u.rules {
		group := u.groupIn[u.plan.tensors[i].split]
		u.rules[i].trust(math.Sqrt(u.trustNorms.squares(0, i, group)), math.Sqrt(u.trustNorms.squares(1, i, group)))
	}
	u.ipus.run(u.applyDirection)
	return nil
}
