package compile

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// buffer is the memory behind a value and all that share it.
type buffer struct {
	root ir.ID
	// resident is set for variables and accumulators, which outlive a micro batch.
	resident bool
	// first and last are the ops that touch it first and last, and phases all the phases that do.
	first, last int
	phases      []int
}

// scratch reports whether the buffer lives within one phase, and so can share memory with others.
func (b *buffer) scratch() bool { return !b.resident && len(b.phases) == 1 }

// planArena gives every value its place, and returns the buffers in use.
func planArena(p *ir.Program, cfg Config) []*buffer {
	buffers := findBuffers(p, cfg)
	external := map[ir.ID]bool{}
	if p.Training() {
		for _, i := range p.Weights() {
			external[p.Variables[i].Value] = true
		}
		for _, a := range p.Accumulators {
			external[a.Value] = a.First
		}
	}
	for _, b := range buffers {
		if b.scratch() || external[b.root] {
			continue
		}
		place := &p.Places[b.root]
		place.Offset, place.Copies = p.ArenaLen, 1
		if !b.resident {
			place.Copies = copies(p, b.phases)
		}
		p.ArenaLen += place.Copies * ir.Padded(p.Values[b.root].Shape.Len())
	}
	// IPUs run at the same time, so each has scratch memory of its own.
	for ipu := range cfg.IPUs {
		p.ArenaLen = placeScratch(p, buffers, ipu, p.ArenaLen)
	}
	return buffers
}

// copies counts the micro batches that are between the first and the last of some phases at once.
func copies(p *ir.Program, phases []int) int {
	return (p.Phases[phases[len(phases)-1]].Tick-p.Phases[phases[0]].Tick)/p.Period + 1
}

// findBuffers sets each value's root, and returns the roots' buffers with their lifetimes.
func findBuffers(p *ir.Program, cfg Config) []*buffer {
	p.Places = make([]ir.Place, len(p.Values))
	byRoot := make([]*buffer, len(p.Values))
	for v := range p.Places {
		p.Places[v].Root = ir.ID(v)
	}
	for _, v := range p.Variables {
		byRoot[v.Value] = &buffer{root: v.Value, resident: true}
	}
	for _, a := range p.Accumulators {
		byRoot[a.Value] = &buffer{root: a.Value, resident: true}
	}
	for n, phase := range p.Phases {
		for i := phase.Start; i < phase.End; i++ {
			op := &p.Ops[i]
			if ops.Is(op.Kind, ops.View) {
				p.Places[op.Out[0]].Root = p.Places[op.In[0]].Root
				continue
			}
			for _, v := range slices.Concat(op.In, op.Out) {
				root := p.Places[v].Root
				if byRoot[root] == nil {
					byRoot[root] = &buffer{root: root, first: i}
				}
				b := byRoot[root]
				b.last, b.phases = i, slices.Compact(append(b.phases, n))
			}
		}
	}
	reuseOperands(p, byRoot, cfg)
	return slices.DeleteFunc(byRoot, func(b *buffer) bool { return b == nil })
}

// reuseOperands lets ops write their results over operands that they are the last to read.
func reuseOperands(p *ir.Program, byRoot []*buffer, cfg Config) {
	root := func(v ir.ID) ir.ID {
		for p.Places[v].Root != v {
			v = p.Places[v].Root
		}
		return v
	}
	for i := range p.Ops {
		op := &p.Ops[i]
		for _, v := range overwritable(op, cfg) {
			out := op.Out[0]
			old, result := byRoot[root(v)], byRoot[out]
			if old.scratch() && result.scratch() && old.last == i &&
				p.Values[v].Shape.Len() == p.Values[out].Shape.Len() && p.Values[v].Bytes() == p.Values[out].Bytes() {
				p.Places[out].Root, old.last, byRoot[out] = old.root, result.last, nil
				break
			}
		}
	}
	for v := range p.Places {
		p.Places[v].Root = root(ir.ID(v))
	}
}

// placeScratch puts each of an IPU's scratch buffers in the lowest gap from base on
// that is free for its lifetime, and returns the end of them all.
func placeScratch(p *ir.Program, buffers []*buffer, ipu, base int) int {
	type block struct{ start, end, until int }
	buffers = slices.DeleteFunc(slices.Clone(buffers), func(b *buffer) bool {
		return !b.scratch() || p.Phases[b.phases[0]].IPU != ipu
	})
	slices.SortStableFunc(buffers, func(a, b *buffer) int { return a.first - b.first })

	var live []block // by address
	end := base
	for _, b := range buffers {
		live = slices.DeleteFunc(live, func(l block) bool { return l.until < b.first })
		size, start, at := ir.Padded(p.Values[b.root].Shape.Len()), base, 0
		for ; at < len(live) && live[at].start-start < size; at++ {
			start = live[at].end
		}
		live = slices.Insert(live, at, block{start, start + size, b.last})
		p.Places[b.root].Offset, p.Places[b.root].Copies = start, 1
		end = max(end, start+size)
	}
	return end
}
