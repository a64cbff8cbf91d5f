package replica

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// Add returns t + u. Like the other arithmetic ops, it broadcasts as NumPy does.
func (t Tensor) Add(u Tensor) Tensor { return t.apply(ops.Add, ir.Attrs{}, u) }

// Sub returns t - u.
func (t Tensor) Sub(u Tensor) Tensor { return t.apply(ops.Sub, ir.Attrs{}, u) }

// Mul returns t × u, element by element.
func (t Tensor) Mul(u Tensor) Tensor { return t.apply(ops.Mul, ir.Attrs{}, u) }

// Div returns t / u.
func (t Tensor) Div(u Tensor) Tensor { return t.apply(ops.Div, ir.Attrs{}, u) }

// Scale multiplies t by a fixed number.
func (t Tensor) Scale(factor float32) Tensor {
	if !finite(factor) {
		return t.g.failf("scale: the factor is %v", factor)
	}
	return t.apply(ops.Scale, ir.Attrs{Factor: factor})
}

// ReLU returns max(t, 0).
func (t Tensor) ReLU() Tensor { return t.apply(ops.ReLU, ir.Attrs{}) }

// GELU returns the tanh form of the Gaussian error linear unit, as GPT-2 uses it.
func (t Tensor) GELU() Tensor { return t.apply(ops.GELU, ir.Attrs{}) }

// Tanh returns the hyperbolic tangent.
func (t Tensor) Tanh() Tensor { return t.apply(ops.Tanh, ir.Attrs{}) }

// Sigmoid returns 1 / (1 + exp(-t)).
func (t Tensor) Sigmoid() Tensor { return t.apply(ops.Sigmoid, ir.Attrs{}) }

// Exp returns e to the power t.
func (t Tensor) Exp() Tensor { return t.apply(ops.Exp, ir.Attrs{}) }

// Log returns the natural logarithm.
func (t Tensor) Log() Tensor { return t.apply(ops.Log, ir.Attrs{}) }

// Sqrt returns the square root.
func (t Tensor) Sqrt() Tensor { return t.apply(ops.Sqrt, ir.Attrs{}) }

// Cast converts t to another type. Floats become integers by dropping the fraction.
func (t Tensor) Cast(dtype DType) Tensor {
	return t.g.apply(ops.Cast, ir.Attrs{}, []Tensor{t}, typeOf(dtype, nil))
}

// MatMul multiplies t, of shape [..., m, k], by u, of shape [..., k, n]. The leading axes broadcast.
func (t Tensor) MatMul(u Tensor) Tensor { return t.matMul(u, false) }

// MatMulT multiplies t, of shape [..., m, k], by the transpose of u, of shape [..., n, k].
func (t Tensor) MatMulT(u Tensor) Tensor { return t.matMul(u, true) }

func (t Tensor) matMul(u Tensor, transposed bool) Tensor {
	if a, b := t.shape(), u.shape(); len(a) >= 2 && len(b) > 2 {
		if batch, ok := ir.Broadcast(a[:len(a)-2], b[:len(b)-2]); ok {
			t = t.Broadcast(slices.Concat(batch, a[len(a)-2:])...)
			u = u.Broadcast(slices.Concat(batch, b[len(b)-2:])...)
		}
	}
	return t.apply(ops.MatMul, ir.Attrs{TransB: transposed}, u)
}

// Sum adds over the given axes, which it removes. With none it adds every element.
func (t Tensor) Sum(axes ...int) Tensor { return t.reduce(ops.Sum, axes) }

// Max takes the largest element over the given axes, as [Tensor.Sum] adds them. Ties share the gradient.
func (t Tensor) Max(axes ...int) Tensor { return t.reduce(ops.Max, axes) }

// Mean averages over the given axes, as [Tensor.Sum] adds them.
func (t Tensor) Mean(axes ...int) Tensor { return t.reduce(ops.Mean, axes) }

func (t Tensor) reduce(kind ir.Kind, axes []int) Tensor {
	axes, _ = t.axes(string(kind), axes...)
	if len(axes) == 0 {
		return t.applyShaped(kind, ir.Attrs{}, nil)
	}
	kept := slices.Clone(t.shape())
	var rest []int
	for axis, d := range t.shape() {
		if slices.Contains(axes, axis) {
			kept[axis] = 1
		} else {
			rest = append(rest, d)
		}
	}
	return t.applyShaped(kind, ir.Attrs{}, kept).Reshape(rest...)
}

// CrossReplicaSum adds t over the replicas of each group, and gives every member the sum.
func (t Tensor) CrossReplicaSum(groups Grouping) Tensor {
	return t.apply(ops.CrossReplicaSum, ir.Attrs{Group: groups.ir})
}
