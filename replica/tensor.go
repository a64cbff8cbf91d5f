package replica

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// DType is the type of a tensor's elements on the device.
type DType string

// The element types. The host reads and writes every floating-point type as float32.
const (
	Float32  DType = "float32"
	Float16  DType = "float16"
	BFloat16 DType = "bfloat16"
	Int32    DType = "int32"
)

// Tensor is a handle to a value in a [Graph]. Its methods add ops to that graph.
// The zero Tensor belongs to no graph, and its methods must not be called.
// Wherever they take an axis, a negative one counts from the end.
type Tensor struct {
	g  *Graph
	id ir.ID
}

// Graph returns the graph that t belongs to.
func (t Tensor) Graph() *Graph { return t.g }

// Shape returns t's extents, or nil if t is the result of a mistake.
func (t Tensor) Shape() []int { return slices.Clone(t.shape()) }

// Dim returns the extent of one axis. After a mistake it returns 1, so that building can run to its end.
func (t Tensor) Dim(axis int) int {
	axes, ok := t.axes("dim", axis)
	if !ok {
		return 1
	}
	return t.shape()[axes[0]]
}

// DType returns the type that t was built with, before the precision option applies.
func (t Tensor) DType() DType { return DType(t.typ().DType) }

// String gives t's name, type and shape.
func (t Tensor) String() string {
	if t.g == nil || t.id == ir.None {
		return "invalid tensor"
	}
	return t.g.ir.Values[t.id].Name + " " + t.typ().String()
}

// Named gives a name to t and to the op that computes it, for the options outputs, op_precision and dump.
func (t Tensor) Named(name string) Tensor {
	g := t.g
	if !g.owns(t) {
		return g.invalid()
	}
	for i := range slices.Backward(g.ir.Ops) {
		if op := &g.ir.Ops[i]; slices.Contains(op.Out, t.id) {
			if g.claim(name, t.id) {
				op.Name, g.ir.Values[t.id].Name = name, name
			}
			return t
		}
	}
	return g.failf("named: %v keeps the name that it was declared with", t)
}

func (t Tensor) typ() ir.Type {
	if t.g == nil || t.id == ir.None {
		return ir.Type{}
	}
	return t.g.ir.Values[t.id].Type
}

func (t Tensor) shape() ir.Shape { return t.typ().Shape }

// apply adds an op of t and the others.
func (t Tensor) apply(kind ir.Kind, attrs ir.Attrs, others ...Tensor) Tensor {
	return t.g.apply(kind, attrs, append([]Tensor{t}, others...))
}

// applyShaped is apply for an operator that is asked for a shape.
func (t Tensor) applyShaped(kind ir.Kind, attrs ir.Attrs, shape []int, others ...Tensor) Tensor {
	return t.g.apply(kind, attrs, append([]Tensor{t}, others...), typeOf(t.DType(), shape))
}

func typeOf(dtype DType, shape []int) ir.Type {
	return ir.Type{DType: ir.DType(dtype), Shape: slices.Clone(shape)}
}

// axes checks that the axes exist and differ, and counts them from the start.
func (t Tensor) axes(what string, axes ...int) ([]int, bool) {
	if !t.g.owns(t) {
		return nil, false
	}
	rank := len(t.shape())
	out := make([]int, 0, len(axes))
	for _, axis := range axes {
		if axis < -rank || axis >= rank {
			t.g.failf("%s: %v has no axis %d", what, t, axis)
			return nil, false
		}
		if axis = (axis + rank) % rank; slices.Contains(out, axis) {
			t.g.failf("%s: axis %d is given twice", what, axis)
			return nil, false
		}
		out = append(out, axis)
	}
	return out, true
}
