package ops

import (
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// The ops that rearrange whole tensors.
const (
	Reshape   ir.Kind = "reshape"
	Detach    ir.Kind = "detach"
	Init      ir.Kind = "init" // of zeros, if Zeroed
	Broadcast ir.Kind = "broadcast"
	Transpose ir.Kind = "transpose" // Axes is the permutation
	Concat    ir.Kind = "concat"    // along Axes[0]
)

func init() {
	nothing := func(*Exec) Kernel { return InOrder() }
	define(Reshape, Def{Shape: reshapeShape, Kernel: nothing, Gradient: identity, Cost: noCost, Traits: AnyType | View})
	define(Detach, Def{Shape: sameType, Kernel: nothing, Cost: noCost, Traits: View | Detached})
	define(Init, Def{Shape: asAsked, Traits: Moves, Kernel: func(x *Exec) Kernel {
		return x.serial(func(*thread) {
			if x.Zeroed {
				clear(x.Dst[0])
			}
		})
	}})
	define(Broadcast, Def{
		Shape: func(s *Signature) error {
			from, to := s.in(0).Shape, s.Results[0].Shape
			if both, ok := ir.Broadcast(from, to); !ok || !slices.Equal(both, to) {
				return fmt.Errorf("broadcast: shape %v does not stretch to %v", from, to)
			}
			return nil
		},
		Kernel:   func(x *Exec) Kernel { return x.copyOut(broadcasting(x.in(0).Shape, x.out(0).Shape)) },
		Gradient: func(b *Backward, dy ir.ID) { b.giveSum(b.In[0], dy) },
		Traits:   AnyType | Moves,
	})
	define(Transpose, Def{
		Shape: func(s *Signature) error {
			if len(s.Axes) != len(s.in(0).Shape) {
				return fmt.Errorf("transpose: order %v must name every axis of %v", s.Axes, s.in(0).Shape)
			}
			return s.returns(s.shaped(permute(s.in(0).Shape, s.Axes)...))
		},
		Kernel: func(x *Exec) Kernel {
			return x.copyOut(newStrided(x.out(0).Shape, permute(x.in(0).Shape.Strides(), x.Axes)))
		},
		Gradient: func(b *Backward, dy ir.ID) {
			inverse := make([]int, len(b.Axes))
			for i, axis := range b.Axes {
				inverse[axis] = i
			}
			b.give(b.In[0], b.emitWith(Transpose, ir.Attrs{Axes: inverse}, b.in(0), dy))
		},
		Traits: AnyType | Moves,
	})
	define(Concat, Def{
		Shape: concatShape, Kernel: concat,
		Gradient: func(b *Backward, dy ir.ID) {
			start := 0
			for i, part := range b.In {
				b.give(part, b.emitWith(Slice, ir.Attrs{Axes: b.Axes, Offsets: []int{start}}, b.in(i), dy))
				start += b.in(i).Shape[b.Axes[0]]
			}
		},
		Traits: AnyType | Moves,
	})
}

func reshapeShape(s *Signature) error {
	from, to := s.in(0).Shape, slices.Clone(s.Results[0].Shape)
	if open := slices.Index(to, -1); open >= 0 && to.Len() < 0 {
		to[open] = from.Len() / -to.Len()
	}
	if to.Len() != from.Len() {
		return fmt.Errorf("reshape: the %d elements of shape %v do not fill %v", from.Len(), from, s.Results[0].Shape)
	}
	return s.returns(s.shaped(to...))
}

func permute(values, order []int) []int {
	permuted := make([]int, len(order))
	for i, axis := range order {
		permuted[i] = values[axis]
	}
	return permuted
}

// copyOut makes a kernel that copies a strided view of the operand.
func (x *Exec) copyOut(s *strided) Kernel {
	return x.split(x.out(0).Shape.Len(), 1, func(_ *thread, lo, hi int) { s.gather(x.Dst[0][lo:hi], x.Src[0], lo) })
}

func concatShape(s *Signature) error {
	axis, shape := s.Axes[0], slices.Clone(s.in(0).Shape)
	for i := 1; i < len(s.In); i++ {
		next := s.in(i)
		if next.DType != s.in(0).DType || len(next.Shape) != len(shape) ||
			!slices.Equal(next.Shape[:axis], shape[:axis]) || !slices.Equal(next.Shape[axis+1:], shape[axis+1:]) {
			return fmt.Errorf("concat: %v and %v may differ only in the extent of axis %d", s.in(0), next, axis)
		}
		shape[axis] += next.Shape[axis]
	}
	return s.returns(s.shaped(shape...))
}

func concat(x *Exec) Kernel {
	whole := x.out(0).Shape
	rows, cols := whole[:x.Axes[0]].Len(), whole[x.Axes[0]:].Len()
	return x.each(rows, cols, func(_ *thread, i int) {
		dst := row(x.Dst[0], i, cols)
		for _, src := range x.Src {
			dst = dst[copy(dst, row(src, i, len(src)/rows)):]
		}
	})
}
