package schedule

// across plans a chunk's work between nodes. The ranks with one place form a
// column, whose spans are reduced and gathered among that column's owners, one
// in each node. A cell is one node's span in a column, if the node is that wide.
func (p *Planner) across() {
	op, root := p.call.Op, p.layout.Node[p.call.Root]
	switch {
	case op == Broadcast:
		p.fanInOrOut(root, false)
	case op.Reduces() && p.choice.levels[1].Canonical():
		p.reduceCanonically()
	case op.Reduces():
		p.reduceByPattern()
	}
	switch op {
	case Reduce:
		p.fanInOrOut(root, true)
	case AllReduce, AllGather, Broadcast:
		p.gatherByPattern()
	}
}

// columns yields the columns that this rank owns.
func (p *Planner) columns(yield func(int) bool) {
	for column := p.place; column < p.layout.widest && yield(column); {
		column += p.local
	}
}

func (p *Planner) cell(node, column int) span {
	if ranks := p.layout.Ranks[node]; column < len(ranks) {
		return p.spans[ranks[column]]
	}
	return span{}
}

// joinCell lists a finished cell, unless the node it goes to began with it.
func (p *Planner) joinCell(node, column, to int) {
	if ranks := p.layout.Ranks[node]; column < len(ranks) && !p.startsIn(to, ranks[column]) {
		p.join(p.held(ranks[column]))
	}
}

// inRounds plans the rounds [first, end) of a pattern for all of this rank's
// columns. The current part ends after the first sends.
func (p *Planner) inRounds(t pattern, first, end int, send, recv func(m move, k, column int)) {
	part, open, sent := min(p.parts, depth-2), p.openRounds(t), first
	for k := first; k < end; k++ {
		for ; sent < min(k+open, end); sent++ {
			for column := range p.columns {
				if m := t.move(p.node, sent); m.to >= 0 {
					send(m, sent, column)
				}
			}
		}
		p.endPart(part)
		for column := range p.columns {
			if m := t.move(p.node, k); m.from >= 0 {
				recv(m, k, column)
			}
		}
	}
}

// openRounds returns how many rounds a rank may have sent and not yet received.
func (p *Planner) openRounds(t pattern) int {
	switch t.algorithm {
	case FullMesh:
		return p.nodes
	case Auto:
		last := p.spans[len(p.spans)-1]
		chunk := (last.pos + last.len) * p.call.WideSize // a round carries one node's share of it
		return ceilDiv(largestBurst*p.nodes, max(chunk, 1))
	}
	return 1
}

// reduceCanonically sends each cell's owner this node's subtrees of it, and
// finishes the tree for this node's cells.
func (p *Planner) reduceCanonically() {
	for column := range p.columns {
		p.trees[column] = p.trees[column][:0]
	}
	t := pattern{p.choice.levels[1], p.nodes, false}
	p.inRounds(t, 0, t.rounds(), func(m move, _, column int) {
		owned := len(p.trees[column])
		list := p.appendPartials(p.trees[column], p.cell(m.to, column))
		p.sendPartials(list[owned:], p.layout.owner(m.to, column))
		p.trees[column] = list[:owned]
	}, func(m move, _, column int) {
		n := p.cell(p.node, column).len
		p.trees[column] = p.recvPartials(p.trees[column], m.from, m.from+1, n, p.layout.owner(m.from, column))
	})
	own := p.spans[p.rank]
	p.trees[p.place] = p.appendPartials(p.trees[p.place], own)
	p.finish(p.trees[p.place], p.resultOf(p.place, own))
}

// skipsReturn reports whether H-D_R's folded nodes sit out the middle of an
// all-reduce, instead of getting their cells only to hand them back.
func (p *Planner) skipsReturn(t pattern) bool { return p.call.Op == AllReduce && t.folded() > 0 }

// reduceByPattern sums whole nodes in the order of a pattern.
func (p *Planner) reduceByPattern() {
	last := p.spans[len(p.spans)-1]
	sums, arrivals := p.temp(last.pos+last.len), p.temp(last.pos+last.len)
	at := func(area Ref, s span) Ref { return Ref{Temp, p.place, area.Off + s.pos, s.len} }
	for r := range p.owned(p.place) {
		if s := p.spans[r]; p.choice.levels[0].Canonical() {
			p.sumInputs(p.list(at(sums, s)), 0, p.local, s, false)
		} else {
			p.copy(at(sums, s), p.acc(p.place, s))
		}
	}
	t := pattern{p.choice.levels[1], p.nodes, false}
	end, finished := t.rounds(), sliceSet{p.node, 1, 1, p.nodes}
	if p.skipsReturn(t) {
		end--
		if p.node < 2*t.folded() {
			finished.count = 2 - 2*(p.node%2)
		}
	}
	p.inRounds(t, 0, end, func(m move, _, column int) {
		for node := range m.send.all() {
			p.join(at(sums, p.cell(node, column)))
		}
		p.send(p.layout.owner(m.to, column))
	}, func(m move, k, column int) {
		for node := range t.arriving(m, k).all() {
			p.join(at(arrivals, p.cell(node, column)))
		}
		p.recv(p.layout.owner(m.from, column))
		for node := range t.arriving(m, k).all() {
			s := p.cell(node, column)
			p.accumulate(m, at(sums, s), at(arrivals, s))
		}
	})
	for column := range p.columns {
		for node := range finished.all() {
			s := p.cell(node, column)
			p.reduce(p.resultOf(p.place, s), true, at(sums, s))
		}
	}
}

// gatherByPattern brings every finished cell to every node.
func (p *Planner) gatherByPattern() {
	t, first := pattern{p.choice.levels[1], p.nodes, true}, 0
	if p.skipsReturn(t) {
		first++
	}
	p.inRounds(t, first, t.rounds(), func(m move, _, column int) {
		for node := range m.send.all() {
			p.joinCell(node, column, m.to)
		}
		p.send(p.layout.owner(m.to, column))
	}, func(m move, k, column int) {
		for node := range t.arriving(m, k).all() {
			p.joinCell(node, column, p.node)
		}
		p.recv(p.layout.owner(m.from, column))
	})
}

// fanInOrOut moves each cell between its node and the hub, inward or outward.
func (p *Planner) fanInOrOut(hub int, inward bool) {
	each := func(step func(peer int)) {
		for column := range p.columns {
			for node := range p.nodes {
				if node == hub || p.node != hub && p.node != node {
					continue
				}
				p.joinCell(node, column, node)
				step(p.layout.owner(hub+node-p.node, column))
			}
		}
	}
	sends := inward != (p.node == hub)
	if sends {
		each(p.send)
	}
	p.endPart(p.parts)
	if !sends {
		each(p.recv)
	}
}
