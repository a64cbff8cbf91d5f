package compile

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// addOutfeeds sends each output to the host as soon as it exists.
// A training graph's loss becomes its last output, which has no name.
func addOutfeeds(g *ir.Graph) {
	if g.Training() {
		g.Outputs = append(g.Outputs, ir.Output{Value: g.Loss})
	}
	producers := g.Producers()
	after := map[int][]ir.Op{}
	for i, o := range g.Outputs {
		at, producer := producers[o.Value], &ir.Op{}
		if at >= 0 {
			producer = &g.Ops[at]
		}
		op := producer.Derive(ops.Outfeed, g.Values[o.Value].Name+"/outfeed", o.Value)
		op.Index = i
		after[at] = append(after[at], op)
	}
	fed := after[-1]
	for i, op := range g.Ops {
		fed = append(append(fed, op), after[i]...)
	}
	g.Ops = fed
}

// addInfeeds brings each input in just before its first use, or all of them with the first.
func addInfeeds(g *ir.Graph, merge bool) {
	uses := g.Uses()
	waiting := slices.DeleteFunc(slices.Clone(g.Inputs), func(v ir.ID) bool { return uses[v] == 0 })
	var fed []ir.Op
	for _, op := range g.Ops {
		for _, v := range op.In {
			at := slices.Index(waiting, v)
			if at < 0 {
				continue
			}
			infeed := op.Derive(ops.Infeed, g.Values[v].Name)
			infeed.Source, infeed.Recomputed = "", false
			if merge {
				infeed.Name, infeed.Out, waiting = "inputs", waiting, nil
			} else {
				infeed.Out, waiting = []ir.ID{v}, slices.Delete(waiting, at, at+1)
			}
			fed = append(fed, infeed)
		}
		fed = append(fed, op)
	}
	g.Ops = fed
}
