package compile

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// applyPrecision gives a graph built in float32 the types of the chosen precision.
// It also rewrites the ops, such as dropout, that differ in a graph that does not train.
func applyPrecision(g *ir.Graph, precision string, keepWide []string) {
	for i := range g.Ops {
		if rewrite := ops.Of(g.Ops[i].Kind).Inference; rewrite != nil && !g.Training() {
			rewrite(&g.Ops[i])
		}
	}
	wide := wideOperands(g)
	kept := func(op *ir.Op) bool {
		return slices.ContainsFunc(op.Out, func(v ir.ID) bool { return wide[v] }) ||
			slices.ContainsFunc(keepWide, func(word string) bool { return g.Matches(op, word) })
	}
	if precision == "mixed" {
		narrowProducts(g, kept)
	} else if half := ir.DType(precision); half.Half() {
		narrowAll(g, half, kept)
	}
}

// wideOperands marks the operands that their operators want in float32, and all that they are computed from.
func wideOperands(g *ir.Graph) []bool {
	wide := make([]bool, len(g.Values))
	for _, op := range slices.Backward(g.Ops) {
		feeds := slices.ContainsFunc(op.Out, func(v ir.ID) bool { return wide[v] })
		for i, v := range op.In {
			wide[v] = wide[v] || g.Values[v].DType.Float() && (feeds || slices.Contains(ops.Of(op.Kind).Wide, i))
		}
	}
	return wide
}

// narrowProducts makes matmuls and convolutions read and write float16. Each gets casts of its own,
// so that each use of a weight keeps its own gradient.
func narrowProducts(g *ir.Graph, kept func(*ir.Op) bool) {
	before := g.Ops
	g.Ops = nil
	for _, op := range before {
		if ops.Is(op.Kind, ops.Mixed) && !kept(&op) && g.Values[op.Out[0]].DType == ir.Float32 {
			for i, v := range op.In {
				if t := g.Values[v].Type; t.DType == ir.Float32 {
					t.DType = ir.Float16
					op.In[i] = g.Emit(op.Derive(ops.Cast, op.Name+"/cast_"+"abc"[i:i+1], v), t)[0]
				}
			}
			g.Values[op.Out[0]].DType = ir.Float16
		} else if ops.Is(op.Kind, ops.View) {
			g.Values[op.Out[0]].DType = g.Values[op.In[0]].DType
		}
		g.Ops = append(g.Ops, op)
	}
}

// narrowAll makes weights, inputs and activations half. What stays float32: the results of kept ops
// and casts, the weights and inputs that kept ops and losses read, and everything from a loss onwards.
func narrowAll(g *ir.Graph, half ir.DType, kept func(*ir.Op) bool) {
	narrow := func(v ir.ID) {
		if g.Values[v].DType == ir.Float32 {
			g.Values[v].DType = half
		}
	}
	readWide := make([]bool, len(g.Values))
	for i := range slices.Backward(g.Ops) {
		if op := &g.Ops[i]; kept(op) || ops.Is(op.Kind, ops.Loss) || ops.Is(op.Kind, ops.View) && readWide[op.Out[0]] {
			for _, v := range op.In {
				readWide[v] = true
			}
		}
	}
	leaves := slices.Clone(g.Inputs)
	for _, i := range g.Weights() {
		leaves = append(leaves, g.Variables[i].Value)
	}
	for _, v := range leaves {
		if !readWide[v] {
			narrow(v)
		}
	}

	fromLoss := make([]bool, len(g.Values))
	for i := range g.Ops {
		op := &g.Ops[i]
		afterLoss := ops.Is(op.Kind, ops.Loss) || slices.ContainsFunc(op.In, func(v ir.ID) bool { return fromLoss[v] })
		for n, v := range op.Out {
			fromLoss[v] = afterLoss
			statistics := ops.Is(op.Kind, ops.Statistics) && n > 0
			if ops.Is(op.Kind, ops.View) {
				g.Values[v].DType = g.Values[op.In[0]].DType
			} else if !afterLoss && !statistics && !kept(op) && op.Kind != ops.Cast {
				narrow(v)
			}
		}
	}
}
