package ops

import (
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// The functions of one element that are too rare to have a vector kernel.
const (
	Sin      ir.Kind = "sin"
	Cos      ir.Kind = "cos"
	Erf      ir.Kind = "erf"
	Softplus ir.Kind = "softplus"
	Floor    ir.Kind = "floor"
)

func init() {
	function(Sin, math.Sin, math.Cos)
	function(Cos, math.Cos, func(x float64) float64 { return -math.Sin(x) })
	function(Erf, math.Erf, func(x float64) float64 { return 2 / math.SqrtPi * math.Exp(-x*x) })
	function(Softplus,
		func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) },
		func(x float64) float64 { return 1 / (1 + math.Exp(-x)) })
	floor := unary(inFloat64(math.Floor), nil)
	floor.Traits = Detached
	define(Floor, floor)
}

func function(kind ir.Kind, f, slope func(float64) float64) {
	activation(kind, inFloat64(f), func(_ kernel.Set, dx, dy, x []float32) {
		for i := range dx {
			dx[i] = dy[i] * float32(slope(float64(x[i])))
		}
	}, operand)
}
