package onnx

import (
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
)

func constantRules() map[string]func(*call) *value {
	return map[string]func(*call) *value{
		"Constant": constantNode,
		"ConstantOfShape": func(n *call) *value {
			fill := n.b.Number(expr.Float, 0)
			if t := n.attribute("value").Tensor; t != nil {
				fill = n.constant(t).Reshape()
			}
			return fill.Expand(n.in(0).Ints())
		},
		"RandomUniformLike": func(n *call) *value {
			expr.Require(n.float("low", 0) == 0 && n.float("high", 1) == 1, "must range from 0 to 1")
			return n.b.Noise(n.in(0).Shape)
		},
		"Range": func(n *call) *value {
			start, step := n.number(0), n.number(2)
			count := max(math.Ceil((n.number(1)-start)/step), 0)
			expr.Require(count < 1<<31, "has %v elements", count)
			return n.b.Constant(n.in(0).Type, []int{int(count)}, func(i int) float64 { return start + float64(float64(i)*step) })
		},
		"Shape": func(n *call) *value {
			shape := n.in(0).Shape
			start, end := within(n.int("start", 0), len(shape), 0, len(shape)), within(n.int("end", len(shape)), len(shape), 0, len(shape))
			return n.b.List(shape[start:max(start, end)])
		},
		"Size": func(n *call) *value { return n.b.Number(expr.Int, float64(n.in(0).Len())) },
	}
}

func shapeRules() map[string]func(*call) *value {
	return map[string]func(*call) *value{
		"Concat": func(n *call) *value { return expr.Concat(n.int("axis", 0), n.all()...) },
		"Expand": func(n *call) *value { return n.in(0).Expand(n.in(1).Ints()) },
		"Flatten": func(n *call) *value {
			if x, axis := n.in(0), n.int("axis", 1); axis != x.Rank() {
				return x.Flatten(x.Axis(axis))
			}
			return n.in(0).Flatten(n.in(0).Rank())
		},
		"Pad":     pad,
		"Reshape": reshape,
		"Slice":   slice,
		"Squeeze": squeeze,
		"Tile":    tile,
		"Transpose": func(n *call) *value {
			order := n.ints("perm")
			if order == nil {
				order = expr.Count(n.in(0).Rank())
				slices.Reverse(order)
			}
			return n.in(0).Transpose(order...)
		},
		"Trilu": trilu,
		"Unsqueeze": func(n *call) *value {
			x, axes := n.in(0), n.list(1, "axes")
			for _, axis := range sortedAxes(axes, x.Rank()+len(axes)) {
				x = x.Unsqueeze(axis)
			}
			return x
		},
	}
}

func sortedAxes(axes []int, rank int) []int {
	for i, axis := range axes {
		axes[i] = expr.Axis(axis, rank)
	}
	slices.Sort(axes)
	return axes
}

// within counts a negative index from the end of an extent, and holds it between two bounds.
func within(index, extent, low, high int) int {
	if index < 0 {
		index += extent
	}
	return min(max(index, low), high)
}

func constantNode(n *call) *value {
	if t := n.attribute("value").Tensor; t != nil {
		return n.constant(t)
	}
	for name, a := range n.Attributes {
		var v *value
		switch name {
		case "value_int", "value_ints":
			v = n.b.List(n.ints(name))
		case "value_float", "value_floats":
			v = n.b.Constant(expr.Float, []int{len(a.Floats)}, func(i int) float64 { return float64(a.Floats[i]) })
		default:
			continue
		}
		if name[len(name)-1] != 's' {
			return v.Reshape()
		}
		return v
	}
	expr.Require(false, "holds no numbers")
	return nil
}

func reshape(n *call) *value {
	x, shape := n.in(0), n.in(1).Ints()
	for i, extent := range shape {
		if extent == 0 && !n.flag("allowzero") {
			shape[i] = x.Dim(i)
		}
	}
	if open := slices.Index(shape, -1); open >= 0 {
		shape[open] = 1
		shape[open] = x.Len() / max(expr.Elements(shape), 1)
	}
	return x.Reshape(shape...)
}

func squeeze(n *call) *value {
	x, axes := n.in(0), n.list(1, "axes")
	if axes == nil {
		return x.Reshape(slices.DeleteFunc(slices.Clone(x.Shape), func(extent int) bool { return extent == 1 })...)
	}
	for _, axis := range slices.Backward(sortedAxes(axes, x.Rank())) {
		x = x.Squeeze(axis)
	}
	return x
}

func slice(n *call) *value {
	x, starts, ends, axes, steps := n.in(0), n.list(1, "starts"), n.list(2, "ends"), n.list(3, "axes"), n.list(4, "steps")
	if axes == nil {
		axes = expr.Count(len(starts))
	}
	if steps == nil {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	expr.Require(len(ends) == len(starts) && len(axes) == len(starts) && len(steps) == len(starts) && !slices.Contains(steps, 0),
		"needs as many ends, axes and steps as starts, and no step of 0")
	for i, axis := range axes {
		extent, step := x.Dim(axis), steps[i]
		start, end, short := within(starts[i], extent, 0, extent), within(ends[i], extent, 0, extent), 1
		if step < 0 {
			start, end, short = within(starts[i], extent, 0, extent-1), within(ends[i], extent, -1, extent-1), -1
		}
		x = x.Slice(axis, start, max((end-start+step-short)/step, 0), step)
	}
	return x
}

// pieces cuts x along an axis. Without sizes, the pieces have the size each, and the last what is left.
func pieces(x *value, axis int, sizes []int, each int) (parts []*value) {
	const limit = 1 << 16
	expr.Require(sizes != nil || each > 0 && x.Dim(axis)/each <= limit, "cannot cut %v into pieces of %d", x, each)
	if sizes == nil {
		for left := x.Dim(axis); left > 0; left -= each {
			sizes = append(sizes, min(each, left))
		}
	}
	start := 0
	for _, size := range sizes {
		parts, start = append(parts, x.Slice(axis, start, size, 1)), start+size
	}
	return parts
}

func split(n *call) []*value {
	x, axis, count := n.in(0), n.int("axis", 0), max(len(n.Outputs), 1)
	return pieces(x, axis, n.list(1, "split"), (x.Dim(axis)+count-1)/count)
}

func tile(n *call) *value {
	x, repeats := n.in(0), n.in(1).Ints()
	expr.Require(len(repeats) == x.Rank(), "has %d repeats for %v", len(repeats), x)
	for axis, times := range repeats {
		wide, shape := slices.Insert(slices.Clone(x.Shape), axis, times), slices.Clone(x.Shape)
		shape[axis] = expr.Elements(wide[axis : axis+2])
		x = x.Unsqueeze(axis).Expand(wide).Reshape(shape...)
	}
	return x
}

func pad(n *call) *value {
	x, pads, axes, mode := n.in(0), n.list(1, "pads"), n.list(3, ""), n.text("mode", "constant")
	if axes == nil {
		axes = expr.Count(x.Rank())
	}
	expr.Require(len(pads) == 2*len(axes), "has %d pads for %d axes", len(pads), len(axes))
	fill := x.Like(n.float("value", 0))
	if n.has(2) {
		fill = n.in(2).Reshape()
	}
	for i, axis := range axes {
		before, after := pads[i], pads[len(axes)+i]
		x = x.Slice(axis, max(-before, 0), x.Dim(axis)+min(before, 0)+min(after, 0), 1)
		before, after = max(before, 0), max(after, 0)
		margin := func(extent int) *value {
			shape := slices.Clone(x.Shape)
			shape[x.Axis(axis)] = extent
			return fill.Expand(shape)
		}
		if extent := x.Dim(axis); mode == "constant" {
			x = expr.Concat(axis, margin(before), x, margin(after))
		} else if before+after > 0 {
			x = x.Gather(axis, n.b.Constant(expr.Int, []int{before + extent + after}, func(i int) float64 {
				return float64(paddedIndex(mode, i-before, max(extent, 1)))
			}), expr.NoPadding)
		}
	}
	return x
}

func paddedIndex(mode string, i, extent int) int {
	switch mode {
	case "reflect":
		period := max(2*extent-2, 1)
		i = (i%period + period) % period
		return min(i, period-i)
	case "wrap":
		return (i%extent + extent) % extent
	}
	expr.Require(mode == "edge", "has the unknown mode %q", mode)
	return min(max(i, 0), extent-1)
}

func trilu(n *call) *value {
	x, diagonal := n.in(0), 0.0
	if n.has(1) {
		diagonal = n.number(1)
	}
	cols, upper := x.Dim(-1), n.int("upper", 1) != 0
	return n.b.Constant(expr.Bool, []int{x.Dim(-2), cols}, func(i int) float64 {
		right := float64(i%cols - i/cols)
		return expr.Truth(right == diagonal || right > diagonal == upper)
	}).Where(x, x.Like(0))
}
