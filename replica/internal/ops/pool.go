package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// The pools slide along the leading axes. Of equal maxima, the first in the window gets the gradient.
const (
	MaxPool         ir.Kind = "max_pool"
	maxPoolGrad     ir.Kind = "max_pool_grad" // dy, x, y
	AveragePool     ir.Kind = "average_pool"
	averagePoolGrad ir.Kind = "average_pool_grad"
)

func init() {
	define(MaxPool, Def{
		Shape: poolShape, Kernel: maxPool,
		Gradient: func(b *Backward, dy ir.ID) { b.giveOp(maxPoolGrad, dy, b.In[0], b.Out[0]) },
	})
	define(maxPoolGrad, Def{Kernel: maxPoolGradient})
	define(AveragePool, Def{
		Shape: poolShape, Kernel: averagePool,
		Gradient: func(b *Backward, dy ir.ID) { b.giveOp(averagePoolGrad, dy) },
	})
	define(averagePoolGrad, Def{Kernel: averagePoolGradient})
}

func poolShape(s *Signature) error {
	out, err := SlidingShape(s.Sliding, s.in(0).Shape)
	if err != nil {
		return fmt.Errorf("%s: %w", s.Kind, err)
	}
	return s.returns(s.shaped(slices.Concat(out, s.in(0).Shape[len(out):])...))
}

func maxPool(x *Exec) Kernel {
	g := newGeometry(x.Sliding, x.in(0).Shape, x.out(0).Shape)
	sources, width := g.sources(false), x.in(0).Shape.Len()/g.ins
	return x.each(g.outs, width*g.taps, func(t *thread, i int) {
		y := row(x.Dst[0], i, width)
		if len(sources[i]) == 0 {
			Fill(y, float32(math.Inf(-1)))
			return
		}
		copy(y, row(x.Src[0], int(sources[i][0].A), width))
		for _, p := range sources[i][1:] {
			t.Max(y, y, row(x.Src[0], int(p.A), width))
		}
	})
}

// maxPoolGradient gives each thread some columns of every position, since windows overlap.
func maxPoolGradient(x *Exec) Kernel {
	g := newGeometry(x.Sliding, x.in(1).Shape, x.in(2).Shape)
	sources, width := g.sources(false), x.in(1).Shape.Len()/g.ins
	return x.split(ceilDiv(width, 16), 16*len(g.links)+1, func(t *thread, lo, hi int) {
		part := func(data []float32, i int) []float32 { return row(data, i, width)[16*lo : min(16*hi, width)] }
		for i := range g.ins {
			clear(part(x.Dst[0], i))
		}
		for i, pairs := range sources {
			unclaimed := t.Buffer(width)
			copy(unclaimed, part(x.Src[0], i))
			for _, p := range pairs {
				t.MaxGrad(part(x.Dst[0], int(p.A)), unclaimed, part(x.Src[1], int(p.A)), part(x.Src[2], i))
			}
		}
	})
}

// averageShares gives each output position the inverse of the number of taps that count.
func averageShares(x *Exec, in, out ir.Shape) []float32 {
	s := x.Sliding
	if x.CountPads {
		in, s.Before = slices.Clone(in), make([]int, len(s.Size))
		for axis := range s.Size {
			in[axis] += x.Sliding.Before[axis] + s.After[axis]
		}
	}
	var shares []float32
	for _, pairs := range newGeometry(s, in, out).sources(false) {
		shares = append(shares, 1/float32(len(pairs)))
	}
	return shares
}

func averagePool(x *Exec) Kernel {
	g, shares := newGeometry(x.Sliding, x.in(0).Shape, x.out(0).Shape), averageShares(x, x.in(0).Shape, x.out(0).Shape)
	sources, width := g.sources(false), x.in(0).Shape.Len()/g.ins
	return x.each(g.outs, width*g.taps, func(t *thread, i int) {
		y := row(x.Dst[0], i, width)
		clear(y)
		for _, p := range sources[i] {
			t.AddScaled(y, y, row(x.Src[0], int(p.A), width), shares[i])
		}
	})
}

func averagePoolGradient(x *Exec) Kernel {
	g, shares := newGeometry(x.Sliding, x.out(0).Shape, x.in(0).Shape), averageShares(x, x.out(0).Shape, x.in(0).Shape)
	sources, width := g.sources(true), x.out(0).Shape.Len()/g.ins
	return x.each(g.ins, width, func(t *thread, i int) {
		dx := row(x.Dst[0], i, width)
		clear(dx)
		for _, p := range sources[i] {
			t.AddScaled(dx, dx, row(x.Src[0], int(p.A), width), shares[p.A])
		}
	})
}
