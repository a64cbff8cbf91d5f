package ops

import (
	"fmt"
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Comparisons, and choices by them. A truth value is an int32 of 0 or 1.
const (
	Equal   ir.Kind = "is_equal"
	Less    ir.Kind = "is_less"
	AtMost  ir.Kind = "is_at_most"
	Where   ir.Kind = "where"   // yes, no, condition
	ArgMax  ir.Kind = "arg_max" // over the last axis; the first of equals wins
	Maximum ir.Kind = "maximum"
	Minimum ir.Kind = "minimum"
)

func init() {
	comparison(Equal, func(a, b float64) bool { return a == b })
	comparison(Less, func(a, b float64) bool { return a < b })
	comparison(AtMost, func(a, b float64) bool { return a <= b })
	define(Maximum, binary(kernel.Set.Max, func(a, b int32) int32 { return max(a, b) }, extremeGradient))
	define(Minimum, binary(kernel.Set.Min, func(a, b int32) int32 { return min(a, b) }, extremeGradient))
	define(Where, Def{
		Shape: func(s *Signature) error {
			if err := broadcastShape(s); err != nil {
				return err
			}
			shape, ok := ir.Broadcast(s.Results[0].Shape, s.in(2).Shape)
			if !ok || s.in(2).DType != ir.Int32 {
				return fmt.Errorf("where: the condition %v must be int32, and broadcast with %v", s.in(2), s.Results[0].Shape)
			}
			return s.returns(s.promoted(shape...))
		},
		Kernel: where,
		Gradient: func(b *Backward, dy ir.ID) {
			zero := b.zeros(ir.Type{DType: b.out(0).DType})
			b.giveBoth(b.emit(Where, b.out(0), dy, zero, b.In[2]), b.emit(Where, b.out(0), zero, dy, b.In[2]))
		},
		Traits: AnyType | Moves,
	})
	define(ArgMax, Def{
		Shape: func(s *Signature) error {
			return s.returns(ir.Type{DType: ir.Int32, Shape: s.in(0).Shape[:max(len(s.in(0).Shape)-1, 0)]})
		},
		Kernel: func(x *Exec) Kernel {
			rows, cols := x.in(0).Shape.Matrix()
			number := numberIn(x.in(0).DType)
			return x.each(rows, cols, func(_ *thread, i int) {
				values, best := row(x.Src[0], i, cols), 0
				for j, v := range values {
					if number(v) > number(values[best]) {
						best = j
					}
				}
				Ints(x.Dst[0])[i] = int32(best)
			})
		},
		Traits: AnyType,
	})
}

// numberIn returns a function that reads an element of the given type.
func numberIn(t ir.DType) func(float32) float64 {
	if t == ir.Int32 {
		return func(v float32) float64 { return float64(int32(math.Float32bits(v))) }
	}
	return func(v float32) float64 { return float64(v) }
}

func comparison(kind ir.Kind, holds func(a, b float64) bool) {
	define(kind, Def{
		Shape: func(s *Signature) error {
			if err := broadcastShape(s); err != nil {
				return err
			}
			return s.returns(ir.Type{DType: ir.Int32, Shape: s.Results[0].Shape})
		},
		Kernel: func(x *Exec) Kernel {
			number := numberIn(x.in(0).DType)
			return binaryKernel(func(_ kernel.Set, dst, a, b []float32) {
				for i, truths := 0, Ints(dst); i < len(dst); i++ {
					if truths[i] = 0; holds(number(a[i]), number(b[i])) {
						truths[i] = 1
					}
				}
			})(x)
		},
		Traits: AnyType,
	})
}

// extremeGradient lets equal operands share the gradient.
func extremeGradient(b *Backward, dy ir.ID) {
	first, second := b.emit(equalMask, b.out(0), b.In[0], b.Out[0]), b.emit(equalMask, b.out(0), b.In[1], b.Out[0])
	share := b.emit(Div, b.out(0), dy, b.emit(Add, b.out(0), first, second))
	b.giveBoth(b.emit(Mul, b.out(0), first, share), b.emit(Mul, b.out(0), second, share))
}

func where(x *Exec) Kernel {
	out := x.out(0).Shape
	yes, no, condition := broadcasting(x.in(0).Shape, out), broadcasting(x.in(1).Shape, out), broadcasting(x.in(2).Shape, out)
	return x.split(out.Len(), 1, func(t *thread, lo, hi int) {
		for ; lo < hi; lo += broadcastBlock {
			dst := x.Dst[0][lo:min(lo+broadcastBlock, hi)]
			scratch := t.Buffer(2 * len(dst))
			others, truths := scratch[:len(dst)], scratch[len(dst):]
			yes.gather(dst, x.Src[0], lo)
			no.gather(others, x.Src[1], lo)
			condition.gather(truths, x.Src[2], lo)
			for i, holds := range Ints(truths) {
				if holds == 0 {
					dst[i] = others[i]
				}
			}
		}
	})
}
