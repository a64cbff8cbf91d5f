package replica

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Reshape gives t's elements another shape, without copying. One extent may be -1, and takes what is left.
func (t Tensor) Reshape(shape ...int) Tensor {
	if !t.g.owns(t) {
		return t.g.invalid()
	}
	to := ir.Shape(slices.Clone(shape))
	if free := slices.Index(to, -1); free >= 0 && to.Len() < 0 {
		to[free] = t.shape().Len() / -to.Len()
	}
	if to.Len() != t.shape().Len() {
		return t.g.failf("reshape: the %d elements of shape %v do not fill %v", t.shape().Len(), t.shape(), ir.Shape(shape))
	}
	return t.g.emit(ir.Reshape, ir.Attrs{}, []Tensor{t}, t.shaped(to))
}

// Detach returns t's value, through which no gradient flows.
func (t Tensor) Detach() Tensor { return t.unary(ir.Detach, ir.Attrs{}) }

// Transpose reorders the axes: axis i of the result is axis order[i] of t.
// With no order it swaps the last two.
func (t Tensor) Transpose(order ...int) Tensor {
	if len(order) == 0 {
		for axis := range len(t.shape()) - 2 {
			order = append(order, axis)
		}
		order = append(order, -1, -2)
	}
	order, ok := t.axes("transpose", order...)
	if !ok {
		return t.g.invalid()
	}
	if len(order) != len(t.shape()) {
		return t.g.failf("transpose: order %v must name every axis of %v", order, t.shape())
	}
	shape := make(ir.Shape, len(order))
	for i, axis := range order {
		shape[i] = t.shape()[axis]
	}
	return t.g.emit(ir.Transpose, ir.Attrs{Axes: order}, []Tensor{t}, t.shaped(shape))
}

// Broadcast repeats t along new leading axes and along axes of extent 1.
func (t Tensor) Broadcast(shape ...int) Tensor {
	if !t.g.owns(t) || slices.Equal(t.shape(), shape) {
		return t
	}
	to, ok := ir.Broadcast(t.shape(), shape)
	if !ok || !slices.Equal(to, shape) {
		return t.g.failf("broadcast: shape %v does not stretch to %v", t.shape(), ir.Shape(shape))
	}
	return t.g.emit(ir.Expand, ir.Attrs{}, []Tensor{t}, t.shaped(to))
}

// Concat joins t and the others along an axis.
func (t Tensor) Concat(axis int, others ...Tensor) Tensor {
	axes, ok := t.axes("concat", axis)
	if !ok || !t.g.owns(others...) {
		return t.g.invalid()
	}
	axis = axes[0]
	shape := slices.Clone(t.shape())
	for _, u := range others {
		s := u.shape()
		if u.DType() != t.DType() || len(s) != len(shape) ||
			!slices.Equal(s[:axis], shape[:axis]) || !slices.Equal(s[axis+1:], shape[axis+1:]) {
			return t.g.failf("concat: %v and %v may differ only in the extent of axis %d", t.typ(), u.typ(), axis)
		}
		shape[axis] += s[axis]
	}
	return t.g.emit(ir.Concat, ir.Attrs{Axes: axes}, append([]Tensor{t}, others...), t.shaped(shape))
}

// Slice returns the elements from start up to end along an axis.
func (t Tensor) Slice(axis, start, end int) Tensor {
	axes, ok := t.axes("slice", axis)
	if !ok {
		return t.g.invalid()
	}
	shape := slices.Clone(t.shape())
	if start < 0 || end <= start || end > shape[axes[0]] {
		return t.g.failf("slice: %d to %d is not a range within axis %d of %v", start, end, axis, shape)
	}
	shape[axes[0]] = end - start
	return t.g.emit(ir.Slice, ir.Attrs{Axes: axes, Offsets: []int{start}}, []Tensor{t}, t.shaped(shape))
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
	attrs, shape, ok := t.window("dynamic slice", index, w)
	if !ok {
		return t.g.invalid()
	}
	return t.g.emit(ir.Slice, attrs, []Tensor{t, index}, t.shaped(shape))
}

// DynamicUpdate returns t with a window, placed as in [Tensor.DynamicSlice], replaced by slice.
func (t Tensor) DynamicUpdate(index, slice Tensor, w Window) Tensor {
	attrs, shape, ok := t.window("dynamic update", index, w)
	if !ok || !t.g.owns(slice) {
		return t.g.invalid()
	}
	if !slices.Equal(slice.shape(), shape) || slice.DType() != t.DType() {
		return t.g.failf("dynamic update: the slice is %v, and the window is %v", slice.typ(), t.shaped(shape))
	}
	return t.g.emit(ir.Update, attrs, []Tensor{t, slice, index}, t.typ())
}

func (t Tensor) window(what string, index Tensor, w Window) (ir.Attrs, ir.Shape, bool) {
	axes, ok := t.axes(what, w.Axes...)
	if !ok || !t.g.owns(index) {
		return ir.Attrs{}, nil, false
	}
	if len(w.Sizes) != len(axes) || index.DType() != Int32 || index.shape().Len() != len(axes) {
		t.g.failf("%s: %d axes need as many sizes and int32 offsets, not %d and %v", what, len(axes), len(w.Sizes), index.typ())
		return ir.Attrs{}, nil, false
	}
	shape := slices.Clone(t.shape())
	for i, axis := range axes {
		if w.Sizes[i] < 1 || w.Sizes[i] > shape[axis] {
			t.g.failf("%s: size %d does not fit axis %d of %v", what, w.Sizes[i], axis, t.shape())
		}
		shape[axis] = w.Sizes[i]
	}
	return ir.Attrs{Axes: axes, NoOverlap: w.NoOverlap}, shape, t.g.err == nil
}

// Zeros makes a tensor of zeros.
func (g *Graph) Zeros(dtype DType, shape ...int) Tensor {
	return g.emit(ir.Init, ir.Attrs{Zeroed: true}, nil, ir.Type{DType: ir.DType(dtype), Shape: slices.Clone(shape)})
}

// Uninitialized makes a tensor whose elements mean nothing until dynamic updates have written them.
func (g *Graph) Uninitialized(dtype DType, shape ...int) Tensor {
	return g.emit(ir.Init, ir.Attrs{}, nil, ir.Type{DType: ir.DType(dtype), Shape: slices.Clone(shape)})
}
