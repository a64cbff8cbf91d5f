package ops

import "github.com/polaunch/polaunch/replica/internal/ir"

// The ops between the backward pass and the optimizer.
const (
	lossSeed   ir.Kind = "loss_seed"  // the gradient of the loss: the loss scale
	unscale    ir.Kind = "unscale"    // divides by the loss scale
	accumulate ir.Kind = "accumulate" // adds its operand to an accumulator, over micro batches
	Finish     ir.Kind = "finish"     // after the last micro batch, sums the accumulators of variable Index
)

func init() {
	define(lossSeed, Def{Kernel: func(x *Exec) Kernel {
		return x.serial(func(*thread) { x.Dst[0][0] = x.Machine.LossScale() })
	}})
	define(unscale, Def{Kernel: func(x *Exec) Kernel {
		return x.serial(func(t *thread) { t.DivScalar(x.Dst[0], x.Src[0], x.Machine.LossScale()) })
	}})
	define(accumulate, Def{
		Kernel: func(x *Exec) Kernel {
			adds := x.accumulates()
			return x.split(x.out(0).Shape.Len(), 1, func(t *thread, lo, hi int) {
				// The first micro batch overwrites, so no step spends a pass on zeroing.
				if sum := x.Dst[0][lo:hi]; adds() {
					t.Add(sum, sum, x.Src[0][lo:hi])
				} else {
					copy(sum, x.Src[0][lo:hi])
				}
			})
		},
		Traits: Effects,
	})
	define(Finish, Def{Kernel: func(x *Exec) Kernel { return x.Machine.FinishGradient(x) }, Cost: noCost, Traits: Effects})
}
