package replica

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// Sliding is the window of a convolution or a pool. Each list has an entry for each spatial axis.
//
// An image has its spatial axes first, as in [height, width, batch, channels], which makes each position
// a dense matrix. Transpose(2, 3, 0, 1) turns PyTorch's order into that one, and back.
type Sliding struct {
	// Size is required for a pool. A convolution takes it from its weight.
	Size []int
	// Strides and Dilations are 1 if left out, and the padding Before and After is 0.
	Strides, Dilations, Before, After []int
	// Ceil keeps a last window that runs past the padding, like ceil_mode in PyTorch.
	Ceil bool
}

func (s Sliding) complete() ir.Sliding {
	or := func(given []int, fallback int) []int {
		if given == nil {
			return slices.Repeat([]int{fallback}, len(s.Size))
		}
		return slices.Clone(given)
	}
	return ir.Sliding{
		Size: slices.Clone(s.Size), Strides: or(s.Strides, 1), Dilations: or(s.Dilations, 1),
		Before: or(s.Before, 0), After: or(s.After, 0), Ceil: s.Ceil,
	}
}

// Conv convolves the image t. The weight has PyTorch's shape, [outputs, channels/groups, window...].
// The bias is [outputs], or the zero Tensor for none.
func (t Tensor) Conv(weight, bias Tensor, window Sliding, groups int) Tensor {
	in := []Tensor{weight}
	if bias != (Tensor{}) {
		in = append(in, bias)
	}
	if window.Size == nil {
		window.Size = weight.shape()[min(2, len(weight.shape())):]
	}
	return t.apply(ops.Conv, ir.Attrs{Sliding: window.complete(), Groups: groups}, in...)
}

// MaxPool takes the largest element of each window. Of equal ones, the first gets the gradient.
func (t Tensor) MaxPool(window Sliding) Tensor {
	return t.apply(ops.MaxPool, ir.Attrs{Sliding: window.complete()})
}

// AveragePool takes the mean of each window. With countPadding, the padding counts as zeros.
func (t Tensor) AveragePool(window Sliding, countPadding bool) Tensor {
	return t.apply(ops.AveragePool, ir.Attrs{Sliding: window.complete(), CountPads: countPadding})
}

// BatchNorm describes a use of [Tensor.BatchNorm]. Its tensors have an element for each channel.
type BatchNorm struct {
	Gain, Bias Tensor
	// Mean and Variance are the running statistics. Unless Fixed, each must be a [Graph.FrozenWeight].
	Mean, Variance Tensor
	// Momentum is the share of a micro batch in the running statistics: PyTorch's 0.1.
	Epsilon, Momentum float32
	// Fixed uses the running statistics in training too, and leaves them as they are.
	Fixed bool
	// ReLU applies one to the result, in the same pass.
	ReLU bool
}

// BatchNorm normalises each channel of t's last axis over all other axes. Training uses the statistics of the
// replica's micro batch, and averages the running ones over the replicas. A graph without a loss uses the running ones.
func (t Tensor) BatchNorm(n BatchNorm) Tensor {
	if !(n.Momentum >= 0 && n.Momentum <= 1) {
		return t.g.failf("batch norm: the momentum %v must be from 0 to 1", n.Momentum)
	}
	y := t.apply(ops.BatchNorm, ir.Attrs{Factor: n.Epsilon, Running: n.Fixed, ReLU: n.ReLU}, n.Gain, n.Bias, n.Mean, n.Variance)
	if !n.Fixed {
		Tensor{t.g, y.id + 1}.apply(ops.TrackStatistics, ir.Attrs{Factor: n.Momentum}, n.Mean, n.Variance)
	}
	return y
}
