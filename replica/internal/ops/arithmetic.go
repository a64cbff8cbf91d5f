package ops

import (
	"fmt"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// The arithmetic. Two operands broadcast as in NumPy, and are both floats or both integers.
const (
	Add   ir.Kind = "add"
	Sub   ir.Kind = "sub"
	Mul   ir.Kind = "mul"
	Div   ir.Kind = "div"
	Scale ir.Kind = "scale" // by Factor
)

func init() {
	define(Add, binary(kernel.Set.Add, func(a, b int32) int32 { return a + b }, func(b *Backward, dy ir.ID) { b.giveBoth(dy, dy) }))
	define(Sub, binary(kernel.Set.Sub, func(a, b int32) int32 { return a - b }, func(b *Backward, dy ir.ID) { b.giveBoth(dy, b.scale(dy, -1)) }))
	define(Mul, binary(kernel.Set.Mul, func(a, b int32) int32 { return a * b }, func(b *Backward, dy ir.ID) {
		b.giveBoth(b.emit(Mul, b.out(0), dy, b.In[1]), b.emit(Mul, b.out(0), dy, b.In[0]))
	}))
	div := binary(kernel.Set.Div, quotient, func(b *Backward, dy ir.ID) {
		dx := b.emit(Div, b.out(0), dy, b.In[1])
		b.giveBoth(dx, b.scale(b.emit(Mul, b.out(0), dx, b.Out[0]), -1))
	})
	div.Traits |= Divides
	define(Div, div)
	define(Scale, Def{
		Shape: sameType,
		Kernel: func(x *Exec) Kernel {
			return x.unary(func(s kernel.Set, dst, src []float32) { s.Scale(dst, src, x.Factor) })
		},
		Gradient: selfAdjoint, InPlace: []int{0},
	})
}

type binaryFunc = func(s kernel.Set, dst, a, b []float32)

func binary(f binaryFunc, onInts func(a, b int32) int32, gradient func(b *Backward, dy ir.ID)) Def {
	bind := func(x *Exec) Kernel {
		if x.in(0).DType.Float() {
			return binaryKernel(f)(x)
		}
		return binaryKernel(func(_ kernel.Set, dst, a, b []float32) {
			for i, results, lefts, rights := 0, Ints(dst), Ints(a), Ints(b); i < len(dst); i++ {
				results[i] = onInts(lefts[i], rights[i])
			}
		})(x)
	}
	return Def{Shape: broadcastShape, Kernel: bind, Gradient: gradient, InPlace: []int{0, 1}, Traits: AnyType}
}

// quotient drops the fraction, and is 0 for a divisor of 0.
func quotient(a, b int32) int32 {
	if b == 0 {
		return 0
	}
	return a / b
}

func broadcastShape(s *Signature) error {
	if s.in(0).DType.Float() != s.in(1).DType.Float() {
		return s.needFloats(2)
	}
	shape, ok := ir.Broadcast(s.in(0).Shape, s.in(1).Shape)
	if !ok {
		return fmt.Errorf("%s: shapes %v and %v do not broadcast", s.Kind, s.in(0).Shape, s.in(1).Shape)
	}
	return s.returns(s.promoted(shape...))
}

// broadcastBlock is the number of elements of a broadcast operand that are copied out at a time.
const broadcastBlock = 2048

func binaryKernel(f binaryFunc) func(x *Exec) Kernel {
	return func(x *Exec) Kernel {
		out := x.out(0).Shape
		left, right := broadcasting(x.in(0).Shape, out), broadcasting(x.in(1).Shape, out)
		return x.split(out.Len(), 1, func(t *thread, lo, hi int) {
			scratch := t.Buffer(2 * broadcastBlock)
			for lo < hi {
				a := left.read(scratch[:min(broadcastBlock, hi-lo)], x.Src[0], lo)
				b := right.read(scratch[broadcastBlock:][:len(a)], x.Src[1], lo)
				f(t.Set, x.Dst[0][lo:lo+len(b)], a[:len(b)], b)
				lo += len(b)
			}
		})
	}
}
