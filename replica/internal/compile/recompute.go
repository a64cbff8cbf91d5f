package compile

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// recomputer copies forward ops into the backward pass, just before their results are needed.
type recomputer struct {
	g         *ir.Graph
	forward   []ir.Op
	producers []int
	// segment numbers the stretches of the forward pass between which values are kept.
	segment func(*ir.Op) int
	kept    []bool
	copies  map[ir.ID]ir.ID
}

// recompute reports false if it was asked to work and found nothing to do.
func recompute(g *ir.Graph, mode string) bool {
	if mode == "none" || !g.Training() {
		return true
	}
	layer := func(op *ir.Op) int { return op.Layer }
	stage := func(op *ir.Op) int { return op.Stage }
	// Copies serve one stretch of the backward pass, and are then forgotten.
	segment, stretch := layer, layer
	switch mode {
	case "pipeline":
		segment, stretch = stage, stage
	case "all":
		segment = stage
	}
	r := &recomputer{g: g, forward: g.Ops, producers: g.Producers(), segment: segment, copies: map[ir.ID]ir.ID{}}
	r.markKept()

	// The last stretch has only just been computed.
	last := stretch(&g.Ops[max(slices.IndexFunc(g.Ops, func(op ir.Op) bool { return op.Backward }), 0)])
	current := last
	g.Ops = nil
	for _, op := range r.forward {
		if op.Backward && stretch(&op) != last {
			if stretch(&op) != current {
				current = stretch(&op)
				clear(r.copies)
			}
			op.In = r.operands(&op, &op)
		}
		g.Ops = append(g.Ops, op)
	}
	changed := len(g.Ops) > len(r.forward)
	prune(g)
	return changed
}

func (r *recomputer) markKept() {
	r.kept = make([]bool, len(r.producers))
	for v, at := range r.producers {
		r.kept[v] = at < 0 || r.forward[at].Backward || ops.Is(r.forward[at].Kind, ops.Effects)
	}
	for i := range r.forward {
		op := &r.forward[i]
		for _, v := range op.In {
			if !r.kept[v] && !op.Backward && r.segment(&r.forward[r.producers[v]]) != r.segment(op) {
				r.kept[v] = true
			}
		}
	}
}

// operands returns op's operands as the backward op user should see them.
func (r *recomputer) operands(op, user *ir.Op) []ir.ID {
	in := slices.Clone(op.In)
	for i, v := range in {
		if r.kept[v] || r.segment(&r.forward[r.producers[v]]) != r.segment(user) {
			continue
		}
		if _, done := r.copies[v]; !done {
			r.repeat(r.forward[r.producers[v]], user)
		}
		in[i] = r.copies[v]
	}
	return in
}

// repeat emits a copy of op. Its results keep their keys, so masks and roundings come out the same.
func (r *recomputer) repeat(op ir.Op, user *ir.Op) {
	op.In, op.Out = r.operands(&op, user), slices.Clone(op.Out)
	op.Backward, op.Recomputed = true, true
	for i, v := range op.Out {
		op.Out[i] = ir.ID(len(r.g.Values))
		r.g.Values = append(r.g.Values, r.g.Values[v])
		r.copies[v] = op.Out[i]
	}
	r.g.Ops = append(r.g.Ops, op)
}
