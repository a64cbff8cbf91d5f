package schedule

import (
	"iter"
	"math/bits"
)

// This file is the canonical all-reduce for many nodes. Nodes pair up at distance 1, then 2,
// then 4. Each keeps half of what the two hold, and adds the other's sums of that half. A block
// of nodes is a run of ranks, so its sums are a few subtrees, and the order is the canonical one.
//
// A chunk is cut into one column for each place. At distance d a column is in 2d parts, and part
// i is held, in each block of 2d nodes, by the node i of the block. The last block may be short,
// and its nodes then stand in for those that are missing.

// A swap is a node's business with one partner in one round.
type swap struct {
	partner      int // a rank
	keeps, gives span
}

// halving plans one chunk.
func (p *Planner) halving(chunk int) {
	size := p.chunkLen()
	whole := span{off: chunk * size, len: min(size, p.call.Count-chunk*size)}
	if !p.direct {
		for column := range p.layout.widest {
			if s := p.column(whole, column); column%p.local != p.place {
				p.copy(p.stage(p.place, s), p.input(p.place, s))
			}
		}
		p.sync()
	}
	for column := range p.columns {
		p.summed[column] = p.column(whole, column)
		p.trees[column] = p.appendPartials(p.trees[column][:0], p.summed[column])
	}
	distance := 1
	for ; distance < p.nodes; distance *= 2 {
		p.halve(whole, distance)
	}
	for distance /= 2; distance > 0; distance /= 2 {
		p.double(whole, distance)
	}
	p.syncNode()
	for k := range p.layout.widest {
		column := (p.place + k) % p.layout.widest
		s := p.column(whole, column)
		p.copy(p.out(p.place, s), p.resultOf(column%p.local, s))
	}
	if p.direct && chunk == p.chunks-1 {
		p.syncNode()
	}
}

// halve is one round of the reduce-scatter.
func (p *Planner) halve(whole span, distance int) {
	for column := range p.columns {
		for s := range p.swaps(whole, column, distance) {
			for _, t := range p.trees[column] {
				p.join(t.sum.over(p.summed[column], s.gives))
			}
			p.send(s.partner)
		}
	}
	p.endPart(0)
	if other := (p.node ^ distance) &^ (distance - 1); other < p.nodes {
		for column := range p.columns {
			p.addBlock(whole, column, distance, other)
		}
	}
}

// addBlock receives and adds the sums of the block that starts at a node.
func (p *Planner) addBlock(whole span, column, distance, block int) {
	var kept span
	for s := range p.swaps(whole, column, distance) {
		kept = kept.reaching(s.keeps)
	}
	own := len(p.trees[column])
	trees := p.partition.cover(p.trees[column], block, min(block+distance, p.nodes))
	for i := range trees {
		if i < own {
			trees[i].sum = trees[i].sum.over(p.summed[column], kept)
		} else {
			trees[i].sum = p.temp(kept.len)
		}
	}
	for s := range p.swaps(whole, column, distance) {
		for _, t := range trees[own:] {
			p.join(t.sum.over(kept, s.keeps))
		}
		p.recv(s.partner)
	}
	p.summed[column] = kept
	p.trees[column] = p.partition.merge(trees, func(left, right subtree) Ref {
		sum, final := left.sum, left.lo == 0 && right.hi == p.partition.leaves
		if final {
			sum = p.resultOf(p.place, kept)
		} else if sum.Buf != Temp {
			sum = p.temp(kept.len)
		}
		for s := range p.swaps(whole, column, distance) {
			p.reduce(sum.over(kept, s.keeps), final, left.sum.over(kept, s.keeps), right.sum.over(kept, s.keeps))
		}
		return sum
	})
}

// double is one round of the all-gather, which undoes a round of halve.
func (p *Planner) double(whole span, distance int) {
	for column := range p.columns {
		for s := range p.swaps(whole, column, distance) {
			p.join(p.resultOf(p.place, s.keeps))
			p.send(s.partner)
		}
	}
	p.endPart(1)
	for column := range p.columns {
		for s := range p.swaps(whole, column, distance) {
			p.join(p.resultOf(p.place, s.gives))
			p.recv(s.partner)
		}
	}
}

// swaps yields one swap, or in a short block several, or none if there is no block to pair with.
func (p *Planner) swaps(whole span, column, distance int) iter.Seq[swap] {
	return func(yield func(swap) bool) {
		own, side := p.node&^(distance-1), p.node&distance
		if own^distance >= p.nodes {
			return
		}
		first, end, all := 0, distance, p.column(whole, column)
		if own+distance <= p.nodes {
			first, end = p.node-own, p.node-own+1
		}
		for i := first; i < end; i++ {
			if p.holder(own, distance, i) == p.node && !yield(swap{
				partner: p.layout.owner(p.holder(own^distance, distance, i), column),
				keeps:   p.columnPart(all, i+side, 2*distance), gives: p.columnPart(all, i+distance-side, 2*distance),
			}) {
				return
			}
		}
	}
}

// holder returns the node that has part i in the block of a width that starts at a node.
func (p *Planner) holder(node, width, i int) int {
	for half := width / 2; half > 0; half /= 2 {
		if i&half != 0 && node+half < p.nodes {
			node += half
		}
	}
	return node
}

func (p *Planner) column(whole span, column int) span { return p.nth(whole, column, p.layout.widest) }

// columnPart returns part i of n. They lie in bit-reversed order, so that each is half of one of the round before.
func (p *Planner) columnPart(column span, i, n int) span {
	return p.nth(column, int(bits.Reverse(uint(i))>>(bits.UintSize-bits.TrailingZeros(uint(n)))), n)
}

// nth cuts a span into n, at multiples of a cache line.
func (p *Planner) nth(s span, i, n int) span {
	line := max(1, cacheLine/p.call.Size)
	lines := ceilDiv(s.len, line)
	from, to := min(lines*i/n*line, s.len), min(lines*(i+1)/n*line, s.len)
	return span{s.off + from, to - from, s.pos + from}
}

// reaching returns the shortest span that includes two.
func (s span) reaching(t span) span {
	switch {
	case s.len == 0:
		return t
	case t.len == 0:
		return s
	}
	off := min(s.off, t.off)
	return span{off, max(s.off+s.len, t.off+t.len) - off, min(s.pos, t.pos)}
}

// over narrows a ref that holds a span to a part of that span.
func (r Ref) over(whole, part span) Ref {
	r.Len = part.len
	if part.len > 0 {
		r.Off += part.off - whole.off
	}
	return r
}
