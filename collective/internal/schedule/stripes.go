package schedule

import "iter"

// Spans are multiples of a cache line, so that no two owners write to one.
const cacheLine = 64

// stripes plans one chunk of a large call. This file has the work inside the
// node, and internode.go the work between nodes.
func (p *Planner) stripes(chunk int) {
	p.cut(chunk)
	reduces, canonical := p.call.Op.Reduces(), p.choice.levels[0].Canonical()
	switch {
	case reduces && !canonical:
		p.reduceInRounds()
	case !p.direct:
		p.stageInputs()
	}
	distributed := p.call.Op == ReduceScatter || p.call.Op == Reduce && p.direct
	own := p.spans[p.rank]
	switch {
	case p.nodes > 1:
		p.across()
	case reduces && !canonical:
		p.reduce(p.resultOf(p.place, own), true, p.acc(p.place, own))
	case p.call.Op == AllReduce && p.direct:
		// Each block goes back to all while it is in cache.
		for k := range p.local {
			p.add(p.out((p.place+k)%p.local, own))
		}
		p.sumInputs(p.take(), 0, p.local, own, true)
		distributed = true
	case p.call.Op == AllReduce:
		p.reduceOverStage()
		distributed = true
	case reduces:
		p.sumInputs(p.list(p.resultOf(p.place, own)), 0, p.local, own, true)
	}
	p.endPart(1)
	switch {
	case distributed || p.local == 1:
	case canonical || p.call.Op == Reduce:
		p.distribute()
	default:
		p.distributeInRounds()
	}
	if p.direct && chunk == p.chunks-1 {
		p.syncNode()
	}
}

// cut gives each rank its span of a chunk.
func (p *Planner) cut(chunk int) {
	if p.call.Op == ReduceScatter || p.call.Op == AllGather {
		pos := 0
		for r := range p.spans {
			s := p.slice(r)
			off, n := share(s.len, chunk, p.chunks)
			p.spans[r] = span{s.off + off, n, pos}
			pos += n
		}
		return
	}
	start, total := 0, p.call.Count
	if p.chunks > 1 {
		size := p.chunkLen()
		start = chunk * size
		total = min(size, total-start)
	}
	line := max(1, cacheLine/p.call.Size)
	each := ceilDiv(total, len(p.spans)*line) * line
	for r := range p.spans {
		pos := min(r*each, total)
		p.spans[r] = span{start + pos, min(each, total-pos), pos}
	}
}

// spanOwner returns the place in this node that owns a rank's span.
func (p *Planner) spanOwner(rank int) int { return p.layout.Place[rank] % p.local }

// owned yields the ranks whose spans a place of this node owns.
func (p *Planner) owned(place int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, ranks := range p.layout.Ranks {
			for column := place; column < len(ranks); column += p.local {
				if !yield(ranks[column]) {
					return
				}
			}
		}
	}
}

// source returns the rank that has a rank's span to begin with, or -1 if the
// span is a sum.
func (p *Planner) source(rank int) int {
	switch p.call.Op {
	case AllGather:
		return rank
	case Broadcast:
		return p.call.Root
	}
	return -1
}

// startsIn reports whether a node has a rank's span to begin with.
func (p *Planner) startsIn(node, rank int) bool {
	source := p.source(rank)
	return source >= 0 && p.layout.Node[source] == node
}

// resultOf returns where a place puts a finished span for its node to see.
func (p *Planner) resultOf(place int, s span) Ref {
	switch op := p.call.Op; {
	case op == ReduceScatter, op != Reduce && p.direct:
		return p.out(place, s)
	case p.direct && p.layout.Node[p.call.Root] == p.node:
		return p.out(p.layout.Place[p.call.Root], s)
	}
	return p.stage(place, s)
}

// held returns where this node has a rank's finished span.
func (p *Planner) held(rank int) Ref {
	if p.startsIn(p.node, rank) {
		return p.input(p.layout.Place[p.source(rank)], p.spans[rank])
	}
	return p.resultOf(p.spanOwner(rank), p.spans[rank])
}

// stageInputs copies out what the node's other ranks will read.
func (p *Planner) stageInputs() {
	for r, s := range p.spans {
		if p.source(r) == p.rank || p.source(r) < 0 && p.spanOwner(r) != p.place {
			p.copy(p.stage(p.place, s), p.input(p.place, s))
		}
	}
	p.sync()
}

// reduceOverStage all-reduces a staged chunk in a lone node. A span's owner writes its sum over the next
// rank's staged input, whose cache lines it has just fetched, so fewer lines pass between cores.
func (p *Planner) reduceOverStage() {
	sum := func(rank int) Ref { return p.stage((rank+1)%p.local, p.spans[rank]) }
	p.add(sum(p.rank))
	p.add(p.out(p.place, p.spans[p.rank]))
	p.sumInputs(p.take(), 0, p.local, p.spans[p.rank], true)
	p.sync()
	for k := 1; k < p.local; k++ {
		r := (p.rank + k) % p.local
		p.copy(p.out(p.place, p.spans[r]), sum(r))
	}
}

// distribute fetches finished spans from their owners. Each rank starts at its own,
// so that they read different memory.
func (p *Planner) distribute() {
	if p.nodes > 1 || p.call.Op.Reduces() {
		p.sync()
	}
	if p.wanted().len == 0 {
		return
	}
	for k := range p.spans {
		if r := (p.rank + k) % len(p.spans); p.source(r) != p.rank {
			p.copy(p.out(p.place, p.spans[r]), p.held(r))
		}
	}
}

// reduceInRounds is a reduce-scatter inside the node in the order of a pattern.
// It leaves the node's sums in their owners' Acc.
func (p *Planner) reduceInRounds() {
	for _, s := range p.spans {
		p.reduce(p.acc(p.place, s), false, p.input(p.place, s))
	}
	t := pattern{p.choice.levels[0], p.local, false}
	for k := range t.rounds() {
		p.sync()
		m := t.move(p.place, k)
		for place := range t.arriving(m, k).all() {
			for r := range p.owned(place) {
				p.accumulate(m, p.acc(p.place, p.spans[r]), p.acc(m.from, p.spans[r]))
			}
		}
	}
}

func (p *Planner) accumulate(m move, sum, arrived Ref) {
	if m.replace {
		p.copy(sum, arrived)
	} else {
		p.reduce(sum, false, sum, arrived)
	}
}

// distributeInRounds is an all-gather inside the node in the order of a pattern.
func (p *Planner) distributeInRounds() {
	fetch := func(r int, dst, src Ref) {
		if p.source(r) != p.rank {
			p.copy(dst, src)
		}
	}
	for r := range p.owned(p.place) {
		fetch(r, p.resultOf(p.place, p.spans[r]), p.held(r))
	}
	t := pattern{p.choice.levels[0], p.local, true}
	for k := range t.rounds() {
		p.sync()
		m := t.move(p.place, k)
		for place := range t.arriving(m, k).all() {
			for r := range p.owned(place) {
				fetch(r, p.resultOf(p.place, p.spans[r]), p.resultOf(m.from, p.spans[r]))
			}
		}
	}
	for r, s := range p.spans {
		fetch(r, p.out(p.place, s), p.resultOf(p.place, s))
	}
}
