package replica

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Add returns t + u. Like the other arithmetic ops, it broadcasts as NumPy does.
func (t Tensor) Add(u Tensor) Tensor { return t.binary(ir.Add, u) }

// Sub returns t - u.
func (t Tensor) Sub(u Tensor) Tensor { return t.binary(ir.Sub, u) }

// Mul returns t × u, element by element.
func (t Tensor) Mul(u Tensor) Tensor { return t.binary(ir.Mul, u) }

// Div returns t / u.
func (t Tensor) Div(u Tensor) Tensor { return t.binary(ir.Div, u) }

func (t Tensor) binary(kind ir.Kind, u Tensor) Tensor {
	if !t.g.floats(string(kind), t, u) {
		return t.g.invalid()
	}
	shape, ok := ir.Broadcast(t.shape(), u.shape())
	if !ok {
		return t.g.failf("%s: shapes %v and %v do not broadcast", kind, t.shape(), u.shape())
	}
	return t.g.emit(kind, ir.Attrs{}, []Tensor{t, u}, ir.Type{DType: promote(t, u), Shape: shape})
}

// Scale multiplies t by a fixed number.
func (t Tensor) Scale(factor float32) Tensor {
	if !finite(factor) {
		return t.g.failf("scale: the factor is %v", factor)
	}
	return t.unary(ir.Scale, ir.Attrs{Factor: factor})
}

// ReLU returns max(t, 0).
func (t Tensor) ReLU() Tensor { return t.unary(ir.ReLU, ir.Attrs{}) }

// GELU returns the tanh form of the Gaussian error linear unit, as GPT-2 uses it.
func (t Tensor) GELU() Tensor { return t.unary(ir.GELU, ir.Attrs{}) }

// Tanh returns the hyperbolic tangent.
func (t Tensor) Tanh() Tensor { return t.unary(ir.Tanh, ir.Attrs{}) }

// Sigmoid returns 1 / (1 + exp(-t)).
func (t Tensor) Sigmoid() Tensor { return t.unary(ir.Sigmoid, ir.Attrs{}) }

// Exp returns e to the power t.
func (t Tensor) Exp() Tensor { return t.unary(ir.Exp, ir.Attrs{}) }

// Log returns the natural logarithm.
func (t Tensor) Log() Tensor { return t.unary(ir.Log, ir.Attrs{}) }

// Sqrt returns the square root.
func (t Tensor) Sqrt() Tensor { return t.unary(ir.Sqrt, ir.Attrs{}) }

func (t Tensor) unary(kind ir.Kind, attrs ir.Attrs) Tensor {
	if !t.g.floats(string(kind), t) {
		return t.g.invalid()
	}
	return t.g.emit(kind, attrs, []Tensor{t}, t.typ())
}

// Cast converts t to another type. Floats become integers by dropping the fraction.
func (t Tensor) Cast(dtype DType) Tensor {
	if !t.g.owns(t) {
		return t.g.invalid()
	}
	return t.g.emit(ir.Cast, ir.Attrs{}, []Tensor{t}, ir.Type{DType: ir.DType(dtype), Shape: t.shape()})
}

// MatMul multiplies t, of shape [..., m, k], by u, of shape [..., k, n]. The leading axes broadcast.
func (t Tensor) MatMul(u Tensor) Tensor { return t.matMul(u, false) }

// MatMulT multiplies t, of shape [..., m, k], by the transpose of u, of shape [..., n, k].
func (t Tensor) MatMulT(u Tensor) Tensor { return t.matMul(u, true) }

func (t Tensor) matMul(u Tensor, transposed bool) Tensor {
	g := t.g
	if !g.floats("matmul", t, u) {
		return g.invalid()
	}
	a, b := t.shape(), u.shape()
	if len(a) < 2 || len(b) < 2 {
		return g.failf("matmul: shapes %v and %v must each have at least two axes", a, b)
	}
	k, n := u.Dim(-2), u.Dim(-1)
	if transposed {
		k, n = n, k
	}
	if a.Last() != k {
		return g.failf("matmul: shapes %v and %v do not multiply: inner sizes %d and %d differ", a, b, a.Last(), k)
	}
	batch, ok := ir.Broadcast(a[:len(a)-2], b[:len(b)-2])
	if !ok {
		return g.failf("matmul: the leading axes of %v and %v do not broadcast", a, b)
	}
	out := ir.Type{DType: promote(t, u), Shape: append(slices.Clone(batch), t.Dim(-2), n)}
	if len(b) > 2 {
		t = t.Broadcast(slices.Concat(batch, a[len(a)-2:])...)
		u = u.Broadcast(slices.Concat(batch, b[len(b)-2:])...)
	}
	return g.emit(ir.MatMul, ir.Attrs{TransB: transposed}, []Tensor{t, u}, out)
}

// Sum adds over the given axes, which it removes. With none it adds every element.
func (t Tensor) Sum(axes ...int) Tensor { return t.reduce(ir.Sum, axes) }

// Max takes the largest element over the given axes, as [Tensor.Sum] adds them. Ties share the gradient.
func (t Tensor) Max(axes ...int) Tensor { return t.reduce(ir.Max, axes) }

// Mean averages over the given axes, as [Tensor.Sum] adds them.
func (t Tensor) Mean(axes ...int) Tensor { return t.reduce(ir.Mean, axes) }

func (t Tensor) reduce(kind ir.Kind, axes []int) Tensor {
	axes, ok := t.axes(string(kind), axes...)
	if !ok || !t.g.floats(string(kind), t) {
		return t.g.invalid()
	}
	if len(axes) == 0 {
		return t.g.emit(kind, ir.Attrs{}, []Tensor{t}, t.shaped(nil))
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
	return t.g.emit(kind, ir.Attrs{}, []Tensor{t}, t.shaped(kept)).Reshape(rest...)
}

// CrossReplicaSum adds t over the replicas of each group, and gives every member the sum.
func (t Tensor) CrossReplicaSum(groups Grouping) Tensor {
	return t.unary(ir.CrossReplicaSum, ir.Attrs{Group: groups.ir})
}
