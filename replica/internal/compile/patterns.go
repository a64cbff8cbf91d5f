package compile

import (
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// applyPatterns makes the rewrites that change the list of ops. The arena makes those that work in place.
// A half result is a rounding, so no rewrite removes one.
func applyPatterns(g *ir.Graph, level string) {
	if level == "none" {
		return
	}
	if level == "all" {
		shareRepeats(g)
	}
	foldTransposes(g)
	prune(g)
	fuseEpilogues(g)
	prune(g)
	keepSlopes(g)
	fuseElementwise(g)
	prune(g)
}

// foldTransposes lets a matmul read a transposed operand where it lies.
func foldTransposes(g *ir.Graph) {
	producers := g.Producers()
	source := func(v ir.ID) (ir.ID, bool) {
		if producers[v] < 0 {
			return v, false
		}
		op := &g.Ops[producers[v]]
		if op.Kind != ops.Transpose || !swapsLastTwo(op.Axes) || g.Values[op.In[0]].DType != g.Values[v].DType {
			return v, false
		}
		return op.In[0], true
	}
	for i := range g.Ops {
		op := &g.Ops[i]
		if op.Kind != ops.MatMul {
			continue
		}
		if v, ok := source(op.In[1]); ok {
			op.In[1], op.TransB = v, !op.TransB
		}
		// Against a plain matrix, the leading axes of a are rows, and no view transposes those.
		if v, ok := source(op.In[0]); ok && len(g.Values[v].Shape) == len(g.Values[op.In[1]].Shape) {
			op.In[0], op.TransA = v, !op.TransA
		}
	}
}

func swapsLastTwo(order []int) bool {
	n := len(order)
	return n >= 2 && order[n-2] == n-1 && order[n-1] == n-2 && slices.IsSorted(order[:n-2])
}

// fuseEpilogues moves a matmul into the bias addition or ReLU that alone reads it.
func fuseEpilogues(g *ir.Graph) {
	producers, uses := g.Producers(), g.Uses()
	for i := range g.Ops {
		op := &g.Ops[i]
		if op.Kind != ops.Add && op.Kind != ops.ReLU || producers[op.In[0]] < 0 || uses[op.In[0]] > 1 {
			continue
		}
		product, result := g.Ops[producers[op.In[0]]], g.Values[op.In[0]]
		if product.Kind != ops.MatMul || product.ReLU || product.Adds || product.Layer != op.Layer ||
			result.DType != ir.Float32 || g.Values[op.Out[0]].DType != ir.Float32 {
			continue
		}
		if op.Kind == ops.ReLU {
			product.ReLU = true
		} else if len(product.In) == 2 && slices.Equal(g.Values[op.In[1]].Shape, ir.Shape{result.Shape.Last()}) {
			product.In = []ir.ID{product.In[0], product.In[1], op.In[1]}
		} else {
			continue
		}
		op.Code, op.In = product.Code, slices.Clone(product.In)
	}
}

// keepSlopes has a GELU keep its slope for the backward pass, in place of its operand.
func keepSlopes(g *ir.Graph) {
	uses, forward := g.Uses(), map[ir.ID]*ir.Op{}
	for i := range g.Ops {
		op := &g.Ops[i]
		switch {
		case !allFloat32(g, op):
		case op.Kind == ops.GELU && uses[op.In[0]] == 2:
			forward[op.In[0]] = op
		case op.Kind == ops.GELU+"_grad" && forward[op.In[1]] != nil:
			gelu, slope := forward[op.In[1]], ir.ID(len(g.Values))
			g.Values = append(g.Values, g.Values[op.Out[0]])
			gelu.Kind, gelu.Out = ops.GELUWithSlope, []ir.ID{slope, gelu.Out[0]}
			op.Kind, op.In = ops.Mul, []ir.ID{op.In[0], slope}
		}
	}
}

// fuseElementwise moves a sum or product of two equal shapes into the matmul that makes the later of
// them for it alone. The matmul stays in its place, where its weights have not yet been updated.
func fuseElementwise(g *ir.Graph) {
	producers, uses := g.Producers(), g.Uses()
	for i := range g.Ops {
		op := &g.Ops[i]
		fused, ok := map[ir.Kind]ir.Kind{ops.Add: ops.MatMulAdd, ops.Mul: ops.MatMulMul}[op.Kind]
		if !ok || !allFloat32(g, op) || !slices.Equal(g.Values[op.In[0]].Shape, g.Values[op.In[1]].Shape) {
			continue
		}
		earlier, later := op.In[0], op.In[1]
		if producers[earlier] > producers[later] {
			earlier, later = later, earlier
		}
		if producers[later] < 0 || uses[later] > 1 {
			continue
		}
		if product := &g.Ops[producers[later]]; product.Kind == ops.MatMul && !product.Adds && product.Layer == op.Layer && product.Backward == op.Backward {
			product.Kind, product.In = fused, append(slices.Clone(product.In), earlier)
			product.Out, op.Out = op.Out, nil
		}
	}
}

func allFloat32(g *ir.Graph, op *ir.Op) bool {
	return !slices.ContainsFunc(slices.Concat(op.In, op.Out), func(v ir.ID) bool { return g.Values[v].DType != ir.Float32 })
}

// shareRepeats computes once what a layer computes twice.
func shareRepeats(g *ir.Graph) {
	first := map[string]ir.ID{}
	same := map[ir.ID]ir.ID{}
	for i := range g.Ops {
		op := &g.Ops[i]
		for n, v := range op.In {
			if earlier, ok := same[v]; ok {
				op.In[n] = earlier
			}
		}
		if ops.Is(op.Kind, ops.Effects) || op.Adds || op.Kind == ops.Init || len(op.Out) != 1 || g.Values[op.Out[0]].DType.Half() {
			continue
		}
		key := fmt.Sprint(op.Code, op.In, op.Index, op.Layer, op.Backward, g.Values[op.Out[0]].Type)
		if earlier, ok := first[key]; ok {
			same[op.Out[0]] = earlier
		} else {
			first[key] = op.Out[0]
		}
	}
}

// overwritable lists the operands whose memory op may use for its result, if nothing else needs them.
func overwritable(op *ir.Op, cfg Config) []ir.ID {
	if cfg.Patterns == "none" || cfg.Observed {
		return nil
	}
	var operands []ir.ID
	def := ops.Of(op.Kind)
	for i, v := range op.In {
		alone := slices.Index(op.In, v) == i && !slices.Contains(op.In[i+1:], v)
		if slices.Contains(def.InPlace, i) || cfg.Patterns == "all" && slices.Contains(def.InPlaceAll, i) && alone {
			operands = append(operands, v)
		}
	}
	return operands
}
