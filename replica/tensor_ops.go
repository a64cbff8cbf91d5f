package replica

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// The methods here only name their arguments. Package internal/ops defines the operators.

// Add returns t + u. Like the other arithmetic ops, it broadcasts as NumPy does, and takes two floats or two integers.
func (t Tensor) Add(u Tensor) Tensor { return t.apply(ops.Add, ir.Attrs{}, u) }

// Sub returns t - u.
func (t Tensor) Sub(u Tensor) Tensor { return t.apply(ops.Sub, ir.Attrs{}, u) }

// Mul returns t × u, element by element.
func (t Tensor) Mul(u Tensor) Tensor { return t.apply(ops.Mul, ir.Attrs{}, u) }

// Div returns t / u. Integers drop the fraction, and give 0 for a divisor of 0.
func (t Tensor) Div(u Tensor) Tensor { return t.apply(ops.Div, ir.Attrs{}, u) }

// Power raises t to the power u. Integers wrap as products do. [Tensor.Pow] takes a constant exponent.
func (t Tensor) Power(u Tensor) Tensor { return t.apply(ops.Power, ir.Attrs{}, u) }

// Maximum returns the larger of t and u. Equal ones share the gradient.
func (t Tensor) Maximum(u Tensor) Tensor { return t.apply(ops.Maximum, ir.Attrs{}, u) }

// Minimum returns the smaller of t and u.
func (t Tensor) Minimum(u Tensor) Tensor { return t.apply(ops.Minimum, ir.Attrs{}, u) }

// Equal returns an int32 of 1 where t == u, and 0 elsewhere.
func (t Tensor) Equal(u Tensor) Tensor { return t.apply(ops.Equal, ir.Attrs{}, u) }

// Less is [Tensor.Equal] for t < u.
func (t Tensor) Less(u Tensor) Tensor { return t.apply(ops.Less, ir.Attrs{}, u) }

// AtMost is [Tensor.Equal] for t <= u.
func (t Tensor) AtMost(u Tensor) Tensor { return t.apply(ops.AtMost, ir.Attrs{}, u) }

// Where returns yes where the int32 t is not 0, and no elsewhere. All three broadcast.
func (t Tensor) Where(yes, no Tensor) Tensor {
	return t.g.apply(ops.Where, ir.Attrs{}, []Tensor{yes, no, t})
}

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

// ExactGELU returns the Gaussian error linear unit as PyTorch's default does, with the error function.
func (t Tensor) ExactGELU() Tensor { return t.apply(ops.ExactGELU, ir.Attrs{}) }

// SiLU returns t × sigmoid(t).
func (t Tensor) SiLU() Tensor { return t.apply(ops.SiLU, ir.Attrs{}) }

// HardSwish returns t × clip(t + 3, 0, 6) / 6.
func (t Tensor) HardSwish() Tensor { return t.apply(ops.HardSwish, ir.Attrs{}) }

// Softplus returns log(1 + exp(t)).
func (t Tensor) Softplus() Tensor { return t.apply(ops.Softplus, ir.Attrs{}) }

// Clip holds t between two finite bounds. An element at a bound gets no gradient, as in ReLU6.
func (t Tensor) Clip(low, high float32) Tensor {
	if !finite(low) || !finite(high) {
		return t.g.failf("clip: the bounds are %v and %v", low, high)
	}
	return t.apply(ops.Clip, ir.Attrs{Low: low, High: high})
}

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

// Sin returns the sine.
func (t Tensor) Sin() Tensor { return t.apply(ops.Sin, ir.Attrs{}) }

// Cos returns the cosine.
func (t Tensor) Cos() Tensor { return t.apply(ops.Cos, ir.Attrs{}) }

// Erf returns the error function.
func (t Tensor) Erf() Tensor { return t.apply(ops.Erf, ir.Attrs{}) }

// Floor rounds down. No gradient flows through it.
func (t Tensor) Floor() Tensor { return t.apply(ops.Floor, ir.Attrs{}) }

// Pow raises t to a fixed power.
func (t Tensor) Pow(exponent float32) Tensor {
	if !finite(exponent) {
		return t.g.failf("pow: the exponent is %v", exponent)
	}
	return t.apply(ops.Pow, ir.Attrs{Factor: exponent})
}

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

// ArgMax returns the int32 index of the first largest element along the last axis, which it removes.
func (t Tensor) ArgMax() Tensor { return t.apply(ops.ArgMax, ir.Attrs{}) }

// CumSum returns the running sum along the last axis.
func (t Tensor) CumSum() Tensor { return t.apply(ops.CumSum, ir.Attrs{}) }

// CrossReplicaSum adds t over the replicas of each group, and gives every member the sum.
func (t Tensor) CrossReplicaSum(groups Grouping) Tensor {
	return t.apply(ops.CrossReplicaSum, ir.Attrs{Group: groups.ir})
}

// Softmax normalises the exponentials of t over its last axis.
func (t Tensor) Softmax() Tensor { return t.apply(ops.Softmax, ir.Attrs{}) }

// Dropout zeroes each element with the given probability and scales the rest to keep the mean.
// The mask depends on the seed, the step and the sample's position in the global batch.
// In a graph without a loss it does nothing.
func (t Tensor) Dropout(probability float32) Tensor {
	if probability == 0 {
		return t
	}
	return t.apply(ops.Dropout, ir.Attrs{Factor: probability})
}

// Normalize is layer normalisation over the last axis, with a gain and a bias of that length.
// [Tensor.LayerNorm] also makes the weights.
func (t Tensor) Normalize(gain, bias Tensor, epsilon float32) Tensor {
	return t.apply(ops.LayerNorm, ir.Attrs{Factor: epsilon}, gain, bias)
}

// RMSNormalize divides t by the root of the mean square along its last axis, and multiplies by a gain of that length.
func (t Tensor) RMSNormalize(gain Tensor, epsilon float32) Tensor {
	return t.apply(ops.RMSNorm, ir.Attrs{Factor: epsilon}, gain)
}

// Attention describes a use of [Tensor.Attention].
type Attention struct {
	// Scale multiplies the scores, and is usually 1/√dim.
	Scale float32
	// Mask, if set, is added to the scaled scores. It broadcasts to [batch, heads, queries, keys], and gets no gradient.
	Mask Tensor
	// Causal hides from each query the keys after its own position.
	Causal bool
	// Dropout is the probability with which training drops each weight.
	Dropout float32
}

// Attention is multi-head attention of the queries t. All tensors are [batch, time, heads, dim].
// Keys and values may have fewer heads, each of which then serves several heads of queries in a row.
func (t Tensor) Attention(keys, values Tensor, a Attention) Tensor {
	in := []Tensor{keys, values}
	if a.Mask != (Tensor{}) {
		in = append(in, a.Mask)
	}
	return t.apply(ops.Attention, ir.Attrs{Factor: a.Scale, Causal: a.Causal, Dropout: a.Dropout}, in...)
}

// Rotary applies a rotary position embedding to t, of shape [..., time, heads, dim]: t × cos + swap(t) × sin, where swap
// exchanges the halves of the last axis. The tables are [time, dim], and get no gradient. The first half of sin carries the minus sign.
func (t Tensor) Rotary(cos, sin Tensor) Tensor { return t.apply(ops.Rotary, ir.Attrs{}, cos, sin) }

// CausalAttention is multi-head attention in which a position sees itself and those before it.
// t has shape [batch, time, 3×width], with queries, keys and values side by side;
// the result has shape [batch, time, width].
func (t Tensor) CausalAttention(heads int) Tensor {
	return t.apply(ops.CausalAttention, ir.Attrs{Heads: heads})
}

// Gather picks rows of t along its first axis. The result has the shape of rows followed by that of a row.
// A row that t does not have stops the run.
func (t Tensor) Gather(rows Tensor) Tensor { return t.apply(ops.Gather, ir.Attrs{}, rows) }

// GatherPadded is [Tensor.Gather] for a table with a padding row, which gets no gradient, like padding_idx in PyTorch.
func (t Tensor) GatherPadded(rows Tensor, padding int) Tensor {
	if padding < 0 || padding >= t.Dim(0) {
		return t.g.failf("gather: %v has no padding row %d", t, padding)
	}
	return t.apply(ops.Gather, ir.Attrs{Offsets: []int{padding}}, rows)
}

// CrossEntropy returns each sample's loss, for logits t of shape [..., classes] and int32 labels of shape [...].
// A label that is not a class stops the run.
func (t Tensor) CrossEntropy(labels Tensor) Tensor {
	return t.apply(ops.CrossEntropy, ir.Attrs{}, labels)
}

// BinaryCrossEntropy returns each element's loss, for logits t and targets from 0 to 1 of the same shape.
func (t Tensor) BinaryCrossEntropy(targets Tensor) Tensor {
	return t.apply(ops.LogisticLoss, ir.Attrs{}, targets)
}

// SquaredError returns (t - targets)² for each element. The shapes must be equal.
func (t Tensor) SquaredError(targets Tensor) Tensor {
	return t.apply(ops.SquaredError, ir.Attrs{}, targets)
}

// Reshape gives t's elements another shape, without copying. One extent may be -1, and takes what is left.
func (t Tensor) Reshape(shape ...int) Tensor { return t.applyShaped(ops.Reshape, ir.Attrs{}, shape) }

// Detach returns t's value, through which no gradient flows.
func (t Tensor) Detach() Tensor { return t.apply(ops.Detach, ir.Attrs{}) }

// Transpose reorders the axes: axis i of the result is axis order[i] of t.
// With no order it swaps the last two.
func (t Tensor) Transpose(order ...int) Tensor {
	if len(order) == 0 {
		for axis := range len(t.shape()) - 2 {
			order = append(order, axis)
		}
		order = append(order, -1, -2)
	}
	order, _ = t.axes("transpose", order...)
	return t.apply(ops.Transpose, ir.Attrs{Axes: order})
}

// Broadcast repeats t along new leading axes and along axes of extent 1.
func (t Tensor) Broadcast(shape ...int) Tensor {
	if !t.g.owns(t) || slices.Equal(t.shape(), shape) {
		return t
	}
	return t.applyShaped(ops.Broadcast, ir.Attrs{}, shape)
}

// Concat joins t and the others along an axis.
func (t Tensor) Concat(axis int, others ...Tensor) Tensor {
	axes, _ := t.axes("concat", axis)
	return t.apply(ops.Concat, ir.Attrs{Axes: axes}, others...)
}

// Slice returns the elements from start up to end along an axis.
func (t Tensor) Slice(axis, start, end int) Tensor {
	axes, _ := t.axes("slice", axis)
	return t.applyShaped(ops.Slice, ir.Attrs{Axes: axes, Offsets: []int{start}}, []int{end - start})
}

// Window describes the part of a tensor that a dynamic slice reads or a dynamic update writes.
type Window struct {
	// Axes and Sizes give the window's extent on some axes. It spans the others whole.
	Axes, Sizes []int
	// NoOverlap promises that the windows of one tensor are disjoint, which makes gradients cheaper:
	// those of slices are written instead of added, and that of an updated tensor keeps its window.
	NoOverlap bool
}

// DynamicSlice returns a window of t. The int32 index holds the window's offset on each of its axes.
// A window that does not lie within t stops the run.
func (t Tensor) DynamicSlice(index Tensor, w Window) Tensor {
	axes, _ := t.axes("dynamic slice", w.Axes...)
	return t.applyShaped(ops.Slice, ir.Attrs{Axes: axes, NoOverlap: w.NoOverlap}, w.Sizes, index)
}

// DynamicUpdate returns t with a window, placed as in [Tensor.DynamicSlice], replaced by slice.
func (t Tensor) DynamicUpdate(index, slice Tensor, w Window) Tensor {
	axes, _ := t.axes("dynamic update", w.Axes...)
	return t.applyShaped(ops.Update, ir.Attrs{Axes: axes, NoOverlap: w.NoOverlap}, w.Sizes, slice, index)
}

// Zeros makes a tensor of zeros.
func (g *Graph) Zeros(dtype DType, shape ...int) Tensor {
	return g.apply(ops.Init, ir.Attrs{Zeroed: true}, nil, typeOf(dtype, shape))
}

// Uninitialized makes a tensor whose elements mean nothing until dynamic updates have written them.
func (g *Graph) Uninitialized(dtype DType, shape ...int) Tensor {
	return g.apply(ops.Init, ir.Attrs{}, nil, typeOf(dtype, shape))
}
