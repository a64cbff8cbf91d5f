package ops

import (
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// The reductions work over the axes in which the result, aligned at the end, has extent 1.
const (
	Sum       ir.Kind = "sum"
	Mean      ir.Kind = "mean"
	Max       ir.Kind = "max"
	equalMask ir.Kind = "equal" // Equal, with a float result
)

// CumSum is the running sum along the last axis.
const (
	CumSum     ir.Kind = "cumsum"
	cumSumGrad ir.Kind = "cumsum_grad"
)

func init() {
	define(Sum, Def{Shape: asAsked, Kernel: sum, Gradient: func(b *Backward, dy ir.ID) { b.giveOp(Broadcast, dy) }})
	define(Mean, Def{
		Shape: asAsked,
		Kernel: func(x *Exec) Kernel {
			return InOrder(sum(x), x.serial(func(t *thread) { t.DivScalar(x.Dst[0], x.Dst[0], float32(len(x.Src[0])/len(x.Dst[0]))) }))
		},
		Gradient: func(b *Backward, dy ir.ID) {
			b.giveOp(Broadcast, b.scale(dy, float32(b.out(0).Shape.Len())/float32(b.in(0).Shape.Len())))
		},
	})
	define(Max, Def{
		Shape: asAsked,
		Kernel: func(x *Exec) Kernel {
			s := broadcasting(x.out(0).Shape, x.in(0).Shape)
			return x.serial(func(*thread) {
				Fill(x.Dst[0], float32(math.Inf(-1)))
				s.maxInto(x.Dst[0], x.Src[0])
			})
		},
		Gradient: func(b *Backward, dy ir.ID) {
			ties := b.emit(equalMask, b.in(0), b.In[0], b.Out[0])
			count := b.emit(Sum, float32s(b.out(0).Shape...), ties)
			b.giveOp(Mul, ties, b.emit(Div, b.out(0), dy, count))
		},
	})
	define(CumSum, Def{
		Shape: sameType, Kernel: func(x *Exec) Kernel { return x.runningSum(false) },
		Gradient: func(b *Backward, dy ir.ID) { b.giveOp(cumSumGrad, dy) }, Traits: AnyType,
	})
	define(cumSumGrad, Def{Kernel: func(x *Exec) Kernel { return x.runningSum(true) }})
	define(equalMask, Def{Kernel: binaryKernel(func(_ kernel.Set, dst, a, b []float32) {
		for i := range dst {
			if dst[i] = 0; a[i] == b[i] {
				dst[i] = 1
			}
		}
	})})
}

func sum(x *Exec) Kernel {
	in, out := x.in(0).Shape, x.out(0).Shape
	if out.Len() > 1 && isTail(out, in) {
		return x.sumRows(func(t *thread, sum []float32, lo, hi int) { t.AddRows(sum, x.Src[0][lo*len(sum):hi*len(sum)]) })
	}
	s := broadcasting(out, in)
	return x.serial(func(t *thread) {
		clear(x.Dst[0])
		s.addInto(t.Set, x.Dst[0], x.Src[0])
	})
}

func (x *Exec) runningSum(backwards bool) Kernel {
	rows, cols := x.in(0).Shape.Matrix()
	return x.each(rows, cols, func(_ *thread, i int) {
		sums := row(x.Dst[0], i, cols)
		if copy(sums, row(x.Src[0], i, cols)); x.in(0).DType == ir.Int32 {
			scan(Ints(sums), backwards)
		} else {
			scan(sums, backwards)
		}
	})
}

func scan[T int32 | float32](x []T, backwards bool) {
	for i := 1; i < len(x); i++ {
		if backwards {
			x[len(x)-1-i] += x[len(x)-i]
		} else {
			x[i] += x[i-1]
		}
	}
}

// isTail reports whether whole is part, repeated along leading axes only.
func isTail(part, whole ir.Shape) bool {
	for len(part) > 0 && part[0] == 1 {
		part = part[1:]
	}
	return whole[len(whole)-len(part):].Len() == part.Len()
}

// rowRun rows are summed at a time, and the runs' sums are then added in order.
// That keeps the rounding error of a long batch small, and gives threads whole
// rows without letting their number decide the order.
const rowRun = 64

// sumRows makes a kernel that sums a term for each row of the first operand into the result.
func (x *Exec) sumRows(addTerms func(t *thread, sum []float32, lo, hi int)) Kernel {
	cols := x.out(0).Shape.Len()
	rows := x.in(0).Shape.Len() / cols
	runs := ceilDiv(rows, rowRun)
	var partials []float32
	return InOrder(
		x.serial(func(t *thread) { partials = t.Buffer(runs * cols) }),
		x.split(runs, rowRun*cols, func(t *thread, lo, hi int) {
			clear(partials[lo*cols : hi*cols])
			for run := lo; run < hi; run++ {
				addTerms(t, row(partials, run, cols), run*rowRun, min((run+1)*rowRun, rows))
			}
		}),
		x.serial(func(t *thread) {
			clear(x.Dst[0])
			t.AddRows(x.Dst[0], partials)
		}),
	)
}
