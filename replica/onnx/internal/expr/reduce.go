package expr

import (
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica"
)

// The reductions keep their axes, with extent 1.

// Sum adds along the given axes.
func (v *Value) Sum(axes ...int) *Value {
	if v.Type != Float && !v.IsConstant() { // The device's own sum takes floats, which half precision would round.
		for _, axis := range axes {
			v = v.CumSum(axis).Slice(axis, v.Dim(axis)-1, 1, 1)
		}
		return v
	}
	return v.reduce("sum", axes, 0, func(a, b float64) float64 { return a + b }, replica.Tensor.Sum)
}

// Mean averages along the given axes.
func (v *Value) Mean(axes ...int) *Value {
	if v.Type != Float || v.IsConstant() {
		sum := v.Sum(axes...)
		return sum.Div(v.Like(float64(v.Len() / max(sum.Len(), 1))))
	}
	return v.reduce("mean", axes, 0, nil, replica.Tensor.Mean)
}

// Max takes the largest element along the given axes.
func (v *Value) Max(axes ...int) *Value {
	if v.Type != Float && !v.IsConstant() { // The device's own max takes floats, which would round, so halves are compared.
		for _, axis := range axes {
			for n := v.Dim(axis); n > 1; n = v.Dim(axis) {
				half := (n + 1) / 2
				v = v.Slice(axis, 0, half, 1).Maximum(v.Slice(axis, n-half, half, 1))
			}
		}
		return v
	}
	start := math.Inf(-1)
	if v.Type == Bool {
		start = 0
	}
	return v.reduce("max", axes, start, math.Max, replica.Tensor.Max)
}

func (v *Value) reduce(op string, axes []int, start float64, fold func(a, b float64) float64, emit func(replica.Tensor, ...int) replica.Tensor) *Value {
	shape, axes := slices.Clone(v.Shape), slices.Clone(axes)
	for i, axis := range axes {
		axes[i], shape[v.Axis(axis)] = v.Axis(axis), 1
	}
	switch {
	case slices.Equal(shape, v.Shape):
		return v
	case v.IsConstant():
		out, numbers := &Value{stored: shape, data: v.b.room(shape)}, v.Numbers()
		for i := range out.data {
			out.data[i] = start
		}
		for i, at := range offsets(v.Shape, out.strides()) {
			out.data[at] = fold(out.data[at], numbers[i])
		}
		return v.b.constant(v.Type, shape, shape, out.data)
	}
	out := v.derive(op, shape, func(_ *emitter, in []placed) placed {
		p, gone := in[0], []int(nil)
		for i, axis := range p.order {
			if slices.Contains(axes, axis-1) {
				gone = append(gone, i)
			}
		}
		return placed{emit(p.full(p.order), gone...), append([]int{p.dims[0]}, shape...), p.order}
	})
	out.axes = axes
	return out
}

// CumSum returns the running sum along an axis.
func (v *Value) CumSum(axis int) *Value {
	if axis = v.Axis(axis); !v.IsConstant() {
		return v.derive("cumsum", v.Shape, func(_ *emitter, in []placed) placed { return in[0].along(axis, replica.Tensor.CumSum) })
	}
	sums, step := v.Numbers(), Elements(v.Shape[axis+1:])
	for i := range sums {
		if i/step%v.Shape[axis] > 0 {
			sums[i] += sums[i-step]
		}
	}
	return v.b.constant(v.Type, v.Shape, v.Shape, sums)
}

// ArgMax returns the index of the first largest element along an axis.
func (v *Value) ArgMax(axis int) *Value {
	axis = v.Axis(axis)
	return v.b.add(Value{Type: Int, Shape: with(v.Shape, axis, 1), op: "arg max", in: []*Value{v}, emit: func(_ *emitter, in []placed) placed {
		out := in[0].along(axis, replica.Tensor.ArgMax)
		out.dims = with(out.dims, axis+1, 1)
		return out
	}})
}

// Softmax normalises the exponentials along an axis.
func (v *Value) Softmax(axis int) *Value {
	v.needFloat()
	axis = v.Axis(axis)
	out := v.derive("softmax", v.Shape, func(_ *emitter, in []placed) placed { return in[0].along(axis, replica.Tensor.Softmax) })
	out.axes = []int{axis}
	return out
}

// LogSoftmax is the logarithm of Softmax.
func (v *Value) LogSoftmax(axis int) *Value {
	shifted := v.Sub(v.Max(axis))
	out := shifted.Sub(shifted.Exp().Sum(axis).Log())
	if out.op == "sub" {
		out.op, out.logits, out.axes = "log softmax", v, []int{v.Axis(axis)}
	}
	return out
}

// MatMul multiplies matrices, or stacks of them, as NumPy does.
func (v *Value) MatMul(u *Value) *Value {
	switch {
	case v.Rank() == 1:
		return v.Unsqueeze(0).MatMul(u).Squeeze(-min(u.Rank(), 2))
	case u.Rank() == 1:
		return v.MatMul(u.Unsqueeze(1)).Squeeze(-1)
	}
	Require(v.Dim(-1) == u.Dim(-2), "shapes %v and %v do not multiply", v.Shape, u.Shape)
	shape := append(Broadcast(v.Shape[:v.Rank()-2], u.Shape[:u.Rank()-2]), v.Dim(-2), u.Dim(-1))
	if v.IsConstant() && u.IsConstant() && Elements(shape)*v.Dim(-1) <= 1<<22 || v.Type != Float {
		return v.Unsqueeze(-1).Mul(u.Unsqueeze(-3)).Sum(-2).Squeeze(-2)
	}
	u.needFloat()
	return fuse(v.derive("matmul", shape, func(_ *emitter, in []placed) placed {
		return matMul(in[0].widened(len(shape)), in[1].widened(len(shape)), shape)
	}, u), fuseAttention)
}

// matMul reads b where it lies if that is either way round. Against one matrix, a's other axes may lie in any order.
func matMul(a, b placed, shape []int) placed {
	out, last := inOrder(replica.Tensor{}, max(a.dims[0], b.dims[0]), shape), len(shape)
	order, multiply := out.order, replica.Tensor.MatMul
	if slices.Index(b.order, last) < slices.Index(b.order, last-1) {
		order, multiply = append(Count(last-1), last, last-1), replica.Tensor.MatMulT
	}
	if Elements(b.dims[:last-1]) == 1 {
		out.order = a.innermost(last)
	}
	out.t = multiply(a.trimmed(out.order, 2), b.trimmed(order, 2))
	return out
}
