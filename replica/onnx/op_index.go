package onnx

import (
	"slices"

	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
)

func indexRules() map[string]func(*call) *value {
	return map[string]func(*call) *value{
		"Gather": func(n *call) *value {
			x, axis, indexes := n.in(0), n.int("axis", 0), n.in(1)
			if !calls(n.Node, "embedding") { // A negative token is a mistake, and stops the run.
				indexes = indexes.Wrap(x.Dim(axis))
			}
			return x.Gather(axis, indexes, paddingOf(n.Node))
		},
		"GatherElements": gatherElements,
		"GatherND": func(n *call) *value {
			x, indexes, batched := n.in(0), n.in(1), n.int("batch_dims", 0)
			return asRows(x, batched+indexes.Dim(-1)).Gather(0, n.rowNumbers(x, indexes, batched), expr.NoPadding)
		},
		"ScatterND": scatterND,
	}
}

// positions counts along one axis of a shape, and broadcasts along the others.
func (n *call) positions(shape []int, axis int) *value {
	along := slices.Repeat([]int{1}, len(shape))
	along[axis] = shape[axis]
	return n.b.Constant(expr.Int, along, func(i int) float64 { return float64(i) })
}

// asRows joins so many leading axes into one.
func asRows(x *value, axes int) *value {
	expr.Require(axes >= 0 && axes <= x.Rank(), "indexes %d axes of %v", axes, x)
	return x.Reshape(append([]int{expr.Elements(x.Shape[:axes])}, x.Shape[axes:]...)...)
}

// rowNumbers turns the coordinates along the last axis of indexes into numbers of x's rows. So many leading axes of the two go together.
func (n *call) rowNumbers(x, indexes *value, batched int) *value {
	expr.Require(batched >= 0 && batched < indexes.Rank(), "has %d batch axes for indexes of %v", batched, indexes.Shape)
	shape, numbers := indexes.Shape[:indexes.Rank()-1], indexes.Like(0)
	for axis := range batched + indexes.Dim(-1) {
		if numbers = numbers.Times(float64(x.Dim(axis))); axis < batched {
			numbers = numbers.Add(n.positions(shape, axis))
		} else {
			numbers = numbers.Add(indexes.Slice(-1, axis-batched, 1, 1).Squeeze(-1).Wrap(x.Dim(axis)))
		}
	}
	return numbers.Expand(shape)
}

func gatherElements(n *call) *value {
	x, indexes := n.in(0), n.in(1)
	expr.Require(x.Rank() == indexes.Rank(), "%v and %v differ in their number of axes", x, indexes)
	numbers, chosen := indexes.Like(0), x.Axis(n.int("axis", 0))
	for axis, extent := range x.Shape {
		if numbers = numbers.Times(float64(extent)); axis == chosen {
			numbers = numbers.Add(indexes.Wrap(extent))
		} else {
			numbers = numbers.Add(n.positions(indexes.Shape, axis))
		}
	}
	return x.Reshape(x.Len()).Gather(0, numbers, expr.NoPadding)
}

// scatterND is how the exporters write an assignment to a slice. With constant indexes, it is a gather from the old and the new rows.
func scatterND(n *call) *value {
	x, indexes := n.in(0), n.in(1)
	expr.Require(n.text("reduction", "none") == "none", "a reduction is not supported")
	old, targets := asRows(x, indexes.Dim(-1)), n.rowNumbers(x, indexes, 0).Ints()
	sources := n.positions(old.Shape[:1], 0).Ints()
	for i, row := range targets {
		expr.Require(row >= 0 && row < len(sources), "an index lies outside %v", x)
		sources[row] = len(sources) + i
	}
	updates := n.in(2).Reshape(append([]int{len(targets)}, old.Shape[1:]...)...)
	return expr.Concat(0, old, updates).Gather(0, n.b.List(sources), expr.NoPadding).Reshape(x.Shape...)
}
