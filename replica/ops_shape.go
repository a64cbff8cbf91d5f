package replica

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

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
