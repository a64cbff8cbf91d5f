package onnx

import (
	"maps"
	"slices"

	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
)

// Branches, loops and sequences all come apart at import, so their conditions and positions must be constants.

// subgraph translates the graph in an attribute, with the given inputs.
func (n *call) subgraph(name string, inputs ...*value) []*value {
	g := n.attribute(name).Graph
	expr.Require(g != nil && len(g.Inputs) == len(inputs), "needs a %s with %d inputs", name, len(inputs))
	outside := map[string]*value{}
	for _, name := range locals(g) {
		outside[name] = n.values[name]
	}
	defer maps.Copy(n.values, outside)
	for _, t := range g.Initializers {
		n.values[t.Name] = n.constant(t)
	}
	for i, in := range g.Inputs {
		n.values[in.Name] = inputs[i]
	}
	return n.graph(g)
}

func branch(n *call) []*value {
	if n.number(0) != 0 {
		return n.subgraph("then_branch")
	}
	return n.subgraph("else_branch")
}

func loop(n *call) []*value {
	var carried []*value
	for i := 2; i < len(n.Inputs); i++ {
		carried = append(carried, n.in(i))
	}
	goOn, scans := !n.has(1) || n.number(1) != 0, make([][]*value, len(n.Outputs))
	for i := 0.0; goOn && (!n.has(0) || i < n.number(0)); i++ {
		results := n.subgraph("body", append([]*value{n.b.Number(expr.Int, i), n.b.Number(expr.Bool, 1)}, carried...)...)
		expr.Require(len(results) == 1+len(n.Outputs) && len(results) > len(carried), "has %d outputs, and its body %d", len(n.Outputs), len(results))
		goOn, carried = !n.has(1) || !slices.Contains(results[0].Numbers(), 0), results[1:][:len(carried)]
		for j := len(carried); j < len(scans); j++ {
			scans[j] = append(scans[j], results[1+j].Unsqueeze(0))
		}
	}
	for len(carried) < len(scans) && scans[len(carried)] != nil {
		carried = append(carried, expr.Concat(0, scans[len(carried)]...))
	}
	return carried
}

func sequenceRules() map[string]func(*call) *value {
	return map[string]func(*call) *value{
		"ConcatFromSequence": func(n *call) *value {
			items, axis := n.in(0).Items(), n.int("axis", 0)
			expr.Require(len(items) > 0, "the sequence is empty")
			for i := 0; n.flag("new_axis") && i < len(items); i++ {
				items[i] = items[i].Unsqueeze(axis)
			}
			return expr.Concat(axis, items...)
		},
		"SequenceAt": func(n *call) *value {
			items := n.in(0).Items()
			return items[expr.Axis(int(n.number(1)), len(items))]
		},
		"SequenceEmpty": func(n *call) *value { return n.b.Sequence(nil) },
		"SequenceInsert": func(n *call) *value {
			items := n.in(0).Items()
			at := len(items)
			if n.has(2) && n.number(2) != float64(at) {
				at = expr.Axis(int(n.number(2)), at)
			}
			return n.b.Sequence(slices.Insert(items, at, n.in(1)))
		},
		"SplitToSequence": func(n *call) *value {
			axis, sizes, each := n.int("axis", 0), n.list(1, ""), 1
			if n.has(1) && n.in(1).Rank() == 0 {
				sizes, each = nil, sizes[0]
			}
			parts := pieces(n.in(0), axis, sizes, each)
			for i := 0; !n.has(1) && n.int("keepdims", 1) == 0 && i < len(parts); i++ {
				parts[i] = parts[i].Squeeze(axis)
			}
			return n.b.Sequence(parts)
		},
	}
}
