package expr

import (
	"slices"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// An image is [batch, channels, spatial axes...], as in ONNX. On the device the hidden axis joins the batch.
func (p placed) image() (t replica.Tensor, order []int) {
	order = append(Count(len(p.dims))[3:], 0, 1, 2)
	return p.as(order, slices.Concat(p.dims[3:], []int{p.dims[0] * p.dims[1], p.dims[2]})...), order
}

// slide adds an operation that moves a window over the image v.
func (v *Value) slide(op string, window replica.Sliding, channels int, emit func(x replica.Tensor, in []placed) replica.Tensor, others ...*Value) *Value {
	v.needFloat()
	Require(v.Rank() == len(window.Size)+2, "a window of size %v does not fit an image of %v", window.Size, v.Shape)
	spatial, err := ops.SlidingShape(ir.Sliding(window), v.Shape[2:])
	Require(err == nil, "%w", err)
	shape := append([]int{v.Shape[0], channels}, spatial...)
	return v.derive(op, shape, func(_ *emitter, in []placed) placed {
		x, order := in[0].image()
		return placed{emit(x, in), append([]int{in[0].dims[0]}, shape...), order}
	}, others...)
}

// Conv convolves the image v. The window must be complete, and bias may be nil.
func (v *Value) Conv(weight, bias *Value, window replica.Sliding, groups int) *Value {
	in := []*Value{weight}
	if bias != nil && !bias.is(0) {
		in = append(in, bias)
	}
	Require(weight.Dim(1)*groups == v.Dim(1), "a weight of %v in %d groups does not fit an image of %v", weight.Shape, groups, v.Shape)
	return v.slide("conv", window, weight.Dim(0), func(x replica.Tensor, in []placed) replica.Tensor {
		var bias replica.Tensor
		if len(in) > 2 {
			bias = in[2].shared()
		}
		return x.Conv(in[1].shared(), bias, window, groups)
	}, in...)
}

// MaxPool takes each window's largest element.
func (v *Value) MaxPool(window replica.Sliding) *Value {
	return v.slide("max pool", window, v.Dim(1), func(x replica.Tensor, _ []placed) replica.Tensor { return x.MaxPool(window) })
}

// AveragePool takes each window's mean.
func (v *Value) AveragePool(window replica.Sliding, countPadding bool) *Value {
	return v.slide("average pool", window, v.Dim(1), func(x replica.Tensor, _ []placed) replica.Tensor { return x.AveragePool(window, countPadding) })
}

// BatchNorm normalises axis 1 by the gain, bias, mean and variance in others. Of n, it reads what is no tensor.
func (v *Value) BatchNorm(n replica.BatchNorm, others ...*Value) *Value {
	v.needFloat()
	Require(v.Rank() >= 2, "%v has no channels", v)
	emitted := false
	emit := func(e *emitter, in []placed, relu bool) placed {
		p := in[0]
		n.Gain, n.Bias, n.Mean, n.Variance, n.ReLU = in[1].shared(), in[2].shared(), in[3].shared(), in[4].shared(), relu
		if emitted { // It is wanted both with its ReLU and without, and moves its statistics once.
			n.Momentum = 0
		}
		emitted = true
		if e.missing == 0 || n.Fixed || !v.Varies {
			order := p.innermost(2)
			return placed{p.trimmed(order, 1).BatchNorm(n), p.dims, order}
		}
		// The samples that only fill the file's batch must stay out of the statistics.
		Require(v.Shape[0] == e.batch, "the file is for batches of %d; choose a micro_batch that is a multiple of that", e.batch)
		x, order := p.image()
		y := x.Slice(-2, 0, x.Dim(-2)-e.missing).BatchNorm(n)
		return placed{y.Concat(-2, e.g.Zeros(replica.Float32, with(x.Shape(), len(order)-3, e.missing)...)), p.dims, order}
	}
	out := v.derive("batch norm", v.Shape, func(e *emitter, in []placed) placed { return emit(e, in, false) }, others...)
	out.withReLU = func() *Value {
		return v.derive("relu", v.Shape, func(e *emitter, in []placed) placed { return emit(e, in, true) }, others...)
	}
	return out
}
