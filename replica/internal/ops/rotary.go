package ops

import (
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Rotary is x·cos + swap(x)·sin, where swap exchanges the halves of the last axis.
// x is [..., time, heads, dim], and the two tables, which get no gradient, are [time, dim].
const (
	Rotary     ir.Kind = "rotary"      // x, cos, sin
	rotaryGrad ir.Kind = "rotary_grad" // dy, cos, sin
)

func init() {
	define(Rotary, Def{
		Shape: func(s *Signature) error {
			x := s.in(0).Shape
			if len(x) < 3 || x.Last()%2 != 0 || !slices.Equal(s.in(1).Shape, ir.Shape{x[len(x)-3], x.Last()}) || !slices.Equal(s.in(1).Shape, s.in(2).Shape) {
				return fmt.Errorf("rotary: needs [..., time, heads, dim] with an even dim, and tables of [time, dim], not %v, %v and %v",
					x, s.in(1).Shape, s.in(2).Shape)
			}
			return sameType(s)
		},
		Kernel:   func(x *Exec) Kernel { return x.rotary(false) },
		Gradient: func(b *Backward, dy ir.ID) { b.giveOp(rotaryGrad, dy, b.In[1], b.In[2]) },
		InPlace:  []int{0},
	})
	define(rotaryGrad, Def{Kernel: func(x *Exec) Kernel { return x.rotary(true) }, InPlace: []int{0}})
}

func (x *Exec) rotary(transposed bool) Kernel {
	shape := x.in(0).Shape
	time, heads, dim := shape[len(shape)-3], shape[len(shape)-2], shape.Last()
	half := dim / 2
	return x.each(shape.Len()/(heads*dim), heads*dim, func(t *thread, i int) {
		src, dst := t.Buffer(heads*dim), row(x.Dst[0], i, heads*dim)
		copy(src, row(x.Src[0], i, heads*dim))
		cos, lower := row(x.Src[1], i%time, dim), row(x.Src[2], i%time, dim)
		upper := lower[half:]
		if transposed {
			lower, upper = upper, lower
		}
		for at := 0; at < len(dst); at += dim {
			t.AddProducts(dst[at:at+half], src[at:], cos, src[at+half:], lower)
			t.AddProducts(dst[at+half:at+dim], src[at+half:], cos[half:], src[at:], upper)
		}
	})
}
