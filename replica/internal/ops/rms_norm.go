package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// RMSNorm works over the last axis, with the epsilon Factor. Its statistics are those of a layer norm with a mean of 0.
const (
	RMSNorm     ir.Kind = "rms_norm"      // x, gain → y, statistics
	rmsNormGrad ir.Kind = "rms_norm_grad" // dy, x, statistics, gain
)

func init() {
	define(RMSNorm, Def{
		Shape: func(s *Signature) error {
			rows, cols := s.in(0).Shape.Matrix()
			if !slices.Equal(s.in(1).Shape, ir.Shape{cols}) || !(s.Factor >= 0 && s.Factor <= math.MaxFloat32) {
				return fmt.Errorf("rms norm: needs a gain of shape [%d] and an epsilon of at least 0, not %v and %v", cols, s.in(1).Shape, s.Factor)
			}
			return s.returns(s.in(0), float32s(rows, 2))
		},
		Kernel: func(x *Exec) Kernel {
			rows, cols := x.in(0).Shape.Matrix()
			return x.each(rows, cols, func(t *thread, i int) {
				x.Dst[1][2*i], x.Dst[1][2*i+1] = 0, t.RMSNorm(row(x.Dst[0], i, cols), row(x.Src[0], i, cols), x.Src[1], x.Factor)
			})
		},
		Gradient: func(b *Backward, dy ir.ID) {
			b.give(b.In[1], b.emit(layerNormGainGrad, b.in(1), dy, b.In[0], b.Out[1]))
			b.giveOp(rmsNormGrad, dy, b.In[0], b.Out[1], b.In[1])
		},
		InPlaceAll: []int{0}, Traits: Statistics,
	})
	define(rmsNormGrad, normGrad(false))
}
