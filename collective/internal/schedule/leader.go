package schedule

// largestRedundantSum is the most bytes that each rank of a node reads to make a sum
// for itself. Beyond it, one rank adds and a second Sync hands out the result.
const largestRedundantSum = 32 << 10

// leaderBased plans a small call. The node's result appears in nodeResult, from which
// each rank takes what it wants.
func (p *Planner) leaderBased() {
	whole, wanted := span{len: p.call.Count}, p.wanted()
	reduces := p.call.Op.Reduces()
	if reduces && p.nodes == 1 && p.local*p.call.Count*p.call.WideSize <= largestRedundantSum {
		p.copy(p.stage(p.place, whole), p.input(p.place, whole))
		p.sync()
		p.sumInputs(p.list(p.out(p.place, wanted)), 0, p.local, wanted, true)
		return
	}
	given := p.given()
	switch {
	case reduces && p.place > 0:
		p.copy(p.stage(p.place, whole), p.input(p.place, whole))
	case p.local > 1:
		p.copy(p.nodeResult(given), p.input(p.place, given))
	}
	p.syncNode()
	p.endPart(0)
	if reduces || p.nodes > 1 {
		if p.place == 0 {
			p.lead()
		}
		p.syncNode()
	}
	if wanted != given {
		p.copy(p.out(p.place, wanted), p.nodeResult(wanted))
	}
}

// given returns what this rank supplies to a call that only moves data.
func (p *Planner) given() span {
	switch {
	case p.call.Op == AllGather:
		return p.slice(p.rank)
	case p.call.Op == Broadcast && p.rank == p.call.Root:
		return span{len: p.call.Count}
	}
	return span{}
}

// wanted returns the part of the result that this rank gets.
func (p *Planner) wanted() span {
	switch {
	case p.call.Op == ReduceScatter:
		return p.slice(p.rank)
	case p.call.Op == Reduce && p.rank != p.call.Root:
		return span{}
	}
	return span{len: p.call.Count}
}

// nodeResult is the leader's Stage, or its Out if it is alone and wants everything.
func (p *Planner) nodeResult(s span) Ref {
	if p.local == 1 && p.wanted().len == p.call.Count {
		return p.out(0, s)
	}
	return p.stage(0, s)
}

// lead is the work of a node's first rank.
func (p *Planner) lead() {
	whole := span{len: p.call.Count}
	if p.nodes == 1 {
		p.sumInputs(p.list(p.nodeResult(whole)), 0, p.local, whole, true)
		return
	}
	p.trees[0] = p.trees[0][:0]
	if p.call.Op.Reduces() {
		p.trees[0] = p.appendPartials(p.trees[0], whole)
	}
	if p.choice.radix > 0 {
		p.reduceTree(1)
		return
	}
	for k := 1; k < p.nodes; k++ {
		p.sendUp(p.node, p.node+1, p.leader(p.node+k))
	}
	for k := 1; k < p.nodes; k++ {
		from := mod(p.node-k, p.nodes)
		p.recvUp(from, from+1, p.leader(from))
	}
	if p.call.Op.Reduces() {
		p.finish(p.trees[0], p.nodeResult(whole))
	}
}

func (p *Planner) leader(node int) int { return p.layout.Ranks[node%p.nodes][0] }

// reduceTree runs the tree from the point where this leader speaks for an aligned
// block of width nodes. Blocks are runs of nodes, so their sums are few subtrees.
func (p *Planner) reduceTree(width int) {
	if width >= p.nodes {
		return
	}
	mine, mineEnd := p.block(p.node, width)
	lo, hi := p.block(p.node, width*p.choice.radix)
	if head := p.head(lo, hi); head != p.rank {
		p.sendUp(mine, mineEnd, head)
		p.joinDown(mine, mineEnd)
		p.recv(head)
		return
	}
	for child := lo; child < hi; child += width {
		if end := min(child+width, hi); child != mine {
			p.recvUp(child, end, p.head(child, end))
		}
	}
	p.trees[0] = p.addPartials(p.trees[0], p.nodeResult(span{len: p.call.Count}))
	p.reduceTree(width * p.choice.radix)
	for child := lo; child < hi; child += width {
		if end := min(child+width, hi); child != mine {
			p.joinDown(child, end)
			p.send(p.head(child, end))
		}
	}
}

func (p *Planner) block(node, width int) (lo, hi int) {
	lo = node / width * width
	return lo, min(lo+width, p.nodes)
}

// head returns the rank that speaks for the nodes [lo, hi).
func (p *Planner) head(lo, hi int) int {
	if root := p.layout.Node[p.call.Root]; lo <= root && root < hi {
		return p.leader(root)
	}
	return p.leader(lo)
}

// sendUp sends what the nodes [lo, hi) contribute.
func (p *Planner) sendUp(lo, hi, to int) {
	p.joinSlices(lo, hi)
	p.sendPartials(p.trees[0], to)
}

func (p *Planner) recvUp(lo, hi, from int) {
	if p.call.Op.Reduces() {
		p.trees[0] = p.recvPartials(p.trees[0], lo, hi, p.call.Count, from)
		return
	}
	p.joinSlices(lo, hi)
	p.recv(from)
}

// joinDown lists what the nodes [lo, hi) need of the result.
func (p *Planner) joinDown(lo, hi int) {
	switch p.call.Op {
	case AllGather:
		p.joinSlices(0, lo)
		p.joinSlices(hi, p.nodes)
	case AllReduce, ReduceScatter, Broadcast:
		p.join(p.nodeResult(span{len: p.call.Count}))
	}
}

// joinSlices lists the all-gather's slices of the nodes [lo, hi).
func (p *Planner) joinSlices(lo, hi int) {
	if p.call.Op != AllGather {
		return
	}
	for _, ranks := range p.layout.Ranks[lo:hi] {
		for _, r := range ranks {
			p.join(p.nodeResult(p.slice(r)))
		}
	}
}
