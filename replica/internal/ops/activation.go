package ops

import (
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// The functions of one element.
const (
	ReLU    ir.Kind = "relu"
	GELU    ir.Kind = "gelu"
	Tanh    ir.Kind = "tanh"
	Sigmoid ir.Kind = "sigmoid"
	Exp     ir.Kind = "exp"
	Log     ir.Kind = "log"
	Sqrt    ir.Kind = "sqrt"

	ExactGELU ir.Kind = "exact_gelu"
	SiLU      ir.Kind = "silu"
	HardSwish ir.Kind = "hard_swish"
	Clip      ir.Kind = "clip" // to Low and High

	// GELUWithSlope, x → slope, y, leaves the backward pass only a multiplication. A pattern makes it.
	GELUWithSlope ir.Kind = "gelu_with_slope"
)

func init() {
	activation(ReLU, kernel.Set.ReLU, kernel.Set.ReLUGrad, result)
	activation(GELU, kernel.Set.GELU, kernel.Set.GELUGrad, operand)
	define(GELUWithSlope, Def{InPlace: []int{0}, Kernel: func(x *Exec) Kernel {
		return x.split(x.in(0).Shape.Len(), 1, func(t *thread, lo, hi int) { t.GELUWithSlope(x.Dst[0][lo:hi], x.Dst[1][lo:hi], x.Src[0][lo:hi]) })
	}})
	activation(Tanh, kernel.Set.Tanh, kernel.Set.TanhGrad, result)
	activation(Sigmoid, kernel.Set.Sigmoid, kernel.Set.SigmoidGrad, result)
	activation(ExactGELU, kernel.Set.ExactGELU, kernel.Set.ExactGELUGrad, operand)
	activation(SiLU, kernel.Set.SiLU, kernel.Set.SiLUGrad, operand)
	activation(HardSwish, kernel.Set.HardSwish, kernel.Set.HardSwishGrad, operand)
	define(Clip, Def{
		Shape: sameType,
		Kernel: func(x *Exec) Kernel {
			return x.unary(func(s kernel.Set, y, src []float32) { s.Clip(y, src, x.Low, x.High) })
		},
		Gradient: func(b *Backward, dy ir.ID) { b.giveOp(Clip+"_grad", dy, b.In[0]) }, InPlace: []int{0},
	})
	define(Clip+"_grad", Def{InPlace: []int{0, 1}, Kernel: func(x *Exec) Kernel {
		return binaryKernel(func(s kernel.Set, dx, dy, src []float32) { s.ClipGrad(dx, dy, src, x.Low, x.High) })(x)
	}})
	define(Exp, unary(kernel.Set.Exp, func(b *Backward, dy ir.ID) { b.giveOp(Mul, dy, b.Out[0]) }))
	define(Sqrt, unary(kernel.Set.Sqrt, func(b *Backward, dy ir.ID) { b.giveOp(Div, b.scale(dy, 0.5), b.Out[0]) }))
	log := unary(inFloat64(math.Log), func(b *Backward, dy ir.ID) { b.giveOp(Div, dy, b.In[0]) })
	log.Traits = Divides
	define(Log, log)
}

type unaryFunc = func(s kernel.Set, dst, x []float32)

func unary(f unaryFunc, gradient func(b *Backward, dy ir.ID)) Def {
	return Def{Shape: sameType, Kernel: func(x *Exec) Kernel { return x.unary(f) }, Gradient: gradient, InPlace: []int{0}}
}

func (x *Exec) unary(f unaryFunc) Kernel {
	return x.split(x.out(0).Shape.Len(), 1, func(t *thread, lo, hi int) { f(t.Set, x.Dst[0][lo:hi], x.Src[0][lo:hi]) })
}

// activation defines a function, and the op KIND_grad, which takes dy and the function's operand or result.
func activation(kind ir.Kind, f unaryFunc, grad binaryFunc, from func(*Backward) ir.ID) {
	define(kind, unary(f, func(b *Backward, dy ir.ID) { b.giveOp(kind+"_grad", dy, from(b)) }))
	define(kind+"_grad", Def{Kernel: binaryKernel(grad), InPlace: []int{0, 1}})
}

func operand(b *Backward) ir.ID { return b.In[0] }

func result(b *Backward) ir.ID { return b.Out[0] }

// inFloat64 makes a kernel of a function that has no vector form.
func inFloat64(f func(float64) float64) unaryFunc {
	return func(_ kernel.Set, dst, x []float32) {
		for i := range dst {
			dst[i] = float32(f(float64(x[i])))
		}
	}
}
