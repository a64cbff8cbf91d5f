package ops

import (
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// A window starts at Offsets on each of Axes, or else where the last operand, an int32 index, says.
// Its sizes on those axes are asked for as a shape.
const (
	Slice  ir.Kind = "slice"  // x, and an index unless Offsets is set
	Update ir.Kind = "update" // x, window, index; with Adds it adds to the window
)

func init() {
	define(Slice, Def{
		Shape: func(s *Signature) error { return windowShape(s, "dynamic slice") },
		Kernel: func(x *Exec) Kernel {
			return x.window(x.out(0).Shape, func(s *strided, start int) { s.gather(x.Dst[0], x.Src[0][start:], 0) })
		},
		Gradient: func(b *Backward, dy ir.ID) {
			sum, ok := b.windows[b.In[0]]
			if !ok {
				sum = b.zeros(b.in(0))
			}
			attrs := b.Attrs
			attrs.Adds = !b.NoOverlap
			b.windows[b.In[0]] = b.emitWith(Update, attrs, b.in(0), append([]ir.ID{sum, dy}, b.In[1:]...)...)
		},
		Traits: AnyType | Moves,
	})
	define(Update, Def{
		Shape: func(s *Signature) error {
			if err := windowShape(s, "dynamic update"); err != nil {
				return err
			}
			if window := s.Results[0]; !slices.Equal(s.in(1).Shape, window.Shape) || s.in(1).DType != window.DType {
				return fmt.Errorf("dynamic update: the slice is %v, and the window is %v", s.in(1), window)
			}
			return sameType(s)
		},
		Kernel: func(x *Exec) Kernel {
			return x.window(x.in(1).Shape, func(s *strided, start int) {
				if &x.Dst[0][0] != &x.Src[0][0] {
					copy(x.Dst[0], x.Src[0])
				}
				if x.Adds {
					s.addInto(x.Pool.Set, x.Dst[0][start:], x.Src[1])
				} else {
					s.scatter(x.Dst[0][start:], x.Src[1])
				}
			})
		},
		Gradient: func(b *Backward, dy ir.ID) {
			b.give(b.In[1], b.emitWith(Slice, b.Attrs, b.in(1), dy, b.In[2]))
			if !b.NoOverlap {
				dy = b.emitWith(Update, b.Attrs, b.in(0), dy, b.zeros(b.in(1)), b.In[2])
			}
			b.give(b.In[0], dy)
		},
		InPlace: []int{0}, Traits: AnyType | Moves,
	})
}

func windowShape(s *Signature, what string) error {
	whole, sizes, index := s.in(0).Shape, s.Results[0].Shape, s.in(len(s.In)-1)
	if s.Offsets == nil && (len(sizes) != len(s.Axes) || index.DType != ir.Int32 || index.Shape.Len() != len(s.Axes)) {
		return fmt.Errorf("%s: %d axes need as many sizes and int32 offsets, not %d and %v", what, len(s.Axes), len(sizes), index)
	}
	shape := slices.Clone(whole)
	for i, axis := range s.Axes {
		switch shape[axis] = sizes[i]; {
		case s.Offsets != nil && (s.Offsets[i] < 0 || sizes[i] < 1 || s.Offsets[i]+sizes[i] > whole[axis]):
			return fmt.Errorf("slice: %d to %d is not a range within axis %d of %v", s.Offsets[i], s.Offsets[i]+sizes[i], axis, whole)
		case sizes[i] < 1 || sizes[i] > whole[axis]:
			return fmt.Errorf("%s: size %d does not fit axis %d of %v", what, sizes[i], axis, whole)
		}
	}
	return s.returns(s.shaped(shape...))
}

// window makes a kernel that finds the element of the first operand at which a window starts, and hands it to use.
func (x *Exec) window(sizes ir.Shape, use func(s *strided, start int)) Kernel {
	whole := x.in(0).Shape
	strides := whole.Strides()
	s := newStrided(sizes, strides)
	return func() error {
		start := 0
		for i, axis := range x.Axes {
			var offset int
			if x.Offsets != nil {
				offset = x.Offsets[i]
			} else {
				offset = int(Ints(x.Src[len(x.Src)-1])[i])
			}
			if offset < 0 || offset+sizes[axis] > whole[axis] {
				return x.Failf(ir.Misuse, "a window of size %d at offset %d does not lie within axis %d of %v", sizes[axis], offset, axis, whole)
			}
			start += offset * strides[axis]
		}
		use(s, start)
		return nil
	}
}
