package onnx

import (
	"slices"

	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
)

func reductionRules() map[string]func(*call) *value {
	return map[string]func(*call) *value{
		"ArgMax":            func(n *call) *value { return argMax(n, n.in(0)) },
		"ArgMin":            func(n *call) *value { return argMax(n, n.in(0).Times(-1)) },
		"CumSum":            cumSum,
		"GlobalAveragePool": unary(func(x *value) *value { return x.Mean(spatial(x)...) }),
		"GlobalMaxPool":     unary(func(x *value) *value { return x.Max(spatial(x)...) }),
		"LogSoftmax":        alongAxis((*value).LogSoftmax),
		"ReduceL2":          reduction(norm),
		"ReduceMax":         reduction((*value).Max),
		"ReduceMean":        reduction((*value).Mean),
		"ReduceMin": reduction(func(x *value, axes ...int) *value {
			if x.Type == expr.Bool {
				return x.Not().Max(axes...).Not()
			}
			return x.Times(-1).Max(axes...).Times(-1)
		}),
		"ReduceProd": reduction(product),
		"ReduceSum":  reduction((*value).Sum),
		"Softmax":    alongAxis((*value).Softmax),
	}
}

// product multiplies halves until one element is left.
func product(x *value, axes ...int) *value {
	for _, axis := range axes {
		for n := x.Dim(axis); n != 1; n = x.Dim(axis) {
			if x.Len() == 0 {
				x = x.Sum(axis).Plus(1)
			} else {
				x = expr.Concat(axis, x.Slice(axis, 0, n/2, 1).Mul(x.Slice(axis, n/2, n/2, 1)), x.Slice(axis, n-n%2, n%2, 1))
			}
		}
	}
	return x
}

// norm has a gradient of 0 at 0, as in PyTorch, and not a NaN.
func norm(x *value, axes ...int) *value {
	squares := x.Mul(x).Sum(axes...)
	zero := squares.Not()
	return zero.Where(x.Like(0), zero.Where(x.Like(1), squares).Sqrt())
}

func spatial(x *value) []int { return expr.Count(x.Rank())[x.Axis(1)+1:] }

func reduction(reduce func(x *value, axes ...int) *value) func(*call) *value {
	return func(n *call) *value {
		x, axes := n.in(0), n.list(1, "axes")
		if len(axes) == 0 && !n.flag("noop_with_empty_axes") {
			axes = expr.Count(x.Rank())
		}
		return n.keeping(reduce(x, axes...), axes...)
	}
}

// keeping drops the axes that were reduced, unless the node keeps them.
func (n *call) keeping(y *value, axes ...int) *value {
	if n.int("keepdims", 1) == 0 {
		for _, axis := range slices.Backward(slices.Compact(sortedAxes(axes, y.Rank()))) {
			y = y.Squeeze(axis)
		}
	}
	return y
}

// alongAxis serves the softmaxes, which before opset 13 took all axes from the given one on.
func alongAxis(f func(x *value, axis int) *value) func(*call) *value {
	return func(n *call) *value {
		x := n.in(0)
		if n.file.Opset >= 13 || x.Axis(n.int("axis", 1)) == x.Rank()-1 {
			return f(x, n.int("axis", -1))
		}
		return f(x.Flatten(x.Axis(n.int("axis", 1))), 1).Reshape(x.Shape...)
	}
}

func reversed(x *value, axis int) *value { return x.Slice(axis, x.Dim(axis)-1, x.Dim(axis), -1) }

func argMax(n *call, x *value) *value {
	axis := n.int("axis", 0)
	if n.flag("select_last_index") {
		return n.keeping(reversed(x, axis).ArgMax(axis).Times(-1).Plus(float64(x.Dim(axis)-1)), axis)
	}
	return n.keeping(x.ArgMax(axis), axis)
}

func cumSum(n *call) *value {
	x, axis := n.in(0), int(n.number(1))
	sums := x.CumSum(axis)
	if n.flag("reverse") {
		sums = reversed(reversed(x, axis).CumSum(axis), axis)
	}
	if n.flag("exclusive") {
		return sums.Sub(x)
	}
	return sums
}
