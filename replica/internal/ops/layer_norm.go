package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// LayerNorm works over the last axis, with the epsilon Factor. Its statistics are each row's mean and scale.
const (
	LayerNorm         ir.Kind = "layer_norm"           // x, gain, bias → y, statistics
	layerNormGrad     ir.Kind = "layer_norm_grad"      // dy, x, statistics, gain
	layerNormGainGrad ir.Kind = "layer_norm_gain_grad" // dy, x, statistics
)

func init() {
	define(LayerNorm, Def{
		Shape: func(s *Signature) error {
			rows, cols := s.in(0).Shape.Matrix()
			if want := (ir.Shape{cols}); !slices.Equal(s.in(1).Shape, want) || !slices.Equal(s.in(2).Shape, want) {
				return fmt.Errorf("layer norm: the gain is %v and the bias %v; both must be %v", s.in(1).Shape, s.in(2).Shape, want)
			}
			if !(s.Factor >= 0 && s.Factor <= math.MaxFloat32) {
				return fmt.Errorf("layer norm: epsilon is %v", s.Factor)
			}
			return s.returns(s.in(0), float32s(rows, 2))
		},
		Kernel: func(x *Exec) Kernel {
			rows, cols := x.in(0).Shape.Matrix()
			return x.split(rows, cols, func(t *thread, lo, hi int) {
				t.LayerNorm(x.Dst[0][lo*cols:hi*cols], x.Dst[1][2*lo:], x.Src[0][lo*cols:], x.Src[1], x.Src[2], x.Factor)
			})
		},
		Gradient: func(b *Backward, dy ir.ID) {
			b.giveSum(b.In[2], dy)
			b.give(b.In[1], b.emit(layerNormGainGrad, b.in(1), dy, b.In[0], b.Out[1]))
			b.giveOp(layerNormGrad, dy, b.In[0], b.Out[1], b.In[1])
		},
		InPlaceAll: []int{0}, Traits: Statistics,
	})
	define(layerNormGrad, normGrad(true))
	define(layerNormGainGrad, Def{Kernel: func(x *Exec) Kernel {
		return x.sumRows(func(t *thread, sum []float32, lo, hi int) {
			t.NormGainGrad(sum, x.Src[0][lo*len(sum):hi*len(sum)], x.Src[1][lo*len(sum):], x.Src[2][2*lo:])
		})
	}})
}

// normGrad is the gradient of a layer norm's operand if centered, and otherwise of an RMS norm's.
func normGrad(centered bool) Def {
	return Def{InPlaceAll: []int{0}, Kernel: func(x *Exec) Kernel {
		rows, cols := x.in(0).Shape.Matrix()
		return x.split(rows, cols, func(t *thread, lo, hi int) {
			t.NormGrad(x.Dst[0][lo*cols:hi*cols], x.Src[0][lo*cols:], x.Src[1][lo*cols:], x.Src[2][2*lo:], x.Src[3], centered)
		})
	}}
}
