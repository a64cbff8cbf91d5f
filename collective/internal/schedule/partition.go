package schedule

import "slices"

// A subtree of the canonical sum covers the leaves [lo, hi).
type subtree struct {
	lo, hi int
	node   int
	sum    Ref // where its partial result is
}

// A partition is the canonical tree cut into the largest subtrees that each lie in
// one node.
type partition struct {
	leaves int
	trees  []subtree // in order
	ofNode [][]int   // indexes into trees
}

func newPartition(nodeOfLeaf []int, nodes int) partition {
	f := partition{leaves: len(nodeOfLeaf), ofNode: make([][]int, nodes)}
	for leaf, node := range nodeOfLeaf {
		t := subtree{lo: leaf, hi: leaf + 1, node: node}
		for n := len(f.trees); n > 0 && f.trees[n-1].node == node && f.siblings(f.trees[n-1], t); n-- {
			t.lo, f.trees = f.trees[n-1].lo, f.trees[:n-1]
		}
		f.trees = append(f.trees, t)
	}
	for i, t := range f.trees {
		f.ofNode[t.node] = append(f.ofNode[t.node], i)
	}
	return f
}

// siblings reports whether the canonical sum adds right to left.
func (f *partition) siblings(left, right subtree) bool {
	size := left.hi - left.lo
	return left.hi == right.lo && left.lo%(2*size) == 0 && right.hi == min(left.hi+size, f.leaves)
}

// merge joins the siblings among trees, in place, until none are left. It calls
// add for each pair, to learn where their sum is.
func (f *partition) merge(trees []subtree, add func(left, right subtree) Ref) []subtree {
	slices.SortFunc(trees, func(a, b subtree) int { return a.lo - b.lo })
	stack := trees[:0]
	for _, t := range trees {
		for n := len(stack); n > 0 && f.siblings(stack[n-1], t); n-- {
			t.sum = add(stack[n-1], t)
			t.lo, stack = stack[n-1].lo, stack[:n-1]
		}
		stack = append(stack, t)
	}
	return stack
}

// cover appends the largest subtrees that lie in the nodes [lo, hi).
func (f *partition) cover(list []subtree, lo, hi int) []subtree {
	start := len(list)
	for _, indexes := range f.ofNode[lo:hi] {
		for _, i := range indexes {
			list = append(list, f.trees[i])
		}
	}
	return list[:start+len(f.merge(list[start:], func(_, _ subtree) Ref { return Ref{} }))]
}

// level reports whether trees, which are in order and cover all leaves, are one
// level of the canonical tree, so that one Combine finishes the sum.
func (f *partition) level(trees []subtree) bool {
	size := trees[0].hi
	for i, t := range trees {
		if t.lo != i*size {
			return false
		}
	}
	return len(trees)*size >= f.leaves
}

// partial returns this node's sum of one of its subtrees, over a span.
func (p *Planner) partial(t subtree, s span) Ref {
	first := p.layout.Place[t.lo]
	switch {
	case !p.choice.levels[0].Canonical():
		return p.acc(p.place, s)
	case t.hi-t.lo == 1 && p.call.Size == p.call.WideSize:
		return p.input(first, s)
	}
	sum := p.temp(s.len)
	p.sumInputs(p.list(sum), first, first+t.hi-t.lo, s, false)
	return sum
}

// sumInputs reduces the inputs of the places [lo, hi) over a span.
func (p *Planner) sumInputs(dst []Ref, lo, hi int, s span, final bool) {
	for place := lo; place < hi; place++ {
		p.add(p.input(place, s))
	}
	p.combine(dst, final)
}

// appendPartials appends this node's subtrees, summed over a span.
func (p *Planner) appendPartials(list []subtree, s span) []subtree {
	for _, i := range p.partition.ofNode[p.node] {
		t := p.partition.trees[i]
		t.sum = p.partial(t, s)
		list = append(list, t)
	}
	return list
}

// sendPartials sends the sums of trees as one message.
func (p *Planner) sendPartials(trees []subtree, to int) {
	for _, t := range trees {
		p.join(t.sum)
	}
	p.send(to)
}

// recvPartials appends the subtrees of the nodes [lo, hi), with n-element sums
// that come from a rank.
func (p *Planner) recvPartials(list []subtree, lo, hi, n, from int) []subtree {
	start := len(list)
	list = p.partition.cover(list, lo, hi)
	for i := start; i < len(list); i++ {
		list[i].sum = p.temp(n)
		p.join(list[i].sum)
	}
	p.recv(from)
	return list
}

// addPartials adds all that can be added among trees. If they cover every leaf,
// that finishes the sum, in dst.
func (p *Planner) addPartials(trees []subtree, dst Ref) []subtree {
	return p.partition.merge(trees, func(left, right subtree) Ref {
		sum, final := left.sum, left.lo == 0 && right.hi == p.partition.leaves
		if final {
			sum = dst
		} else if sum.Buf != Temp {
			sum = p.temp(sum.Len)
		}
		p.reduce(sum, final, left.sum, right.sum)
		return sum
	})
}

// finish completes a sum from trees that cover every leaf.
func (p *Planner) finish(trees []subtree, dst Ref) {
	slices.SortFunc(trees, func(a, b subtree) int { return a.lo - b.lo })
	if !p.partition.level(trees) {
		p.addPartials(trees, dst)
		return
	}
	list := p.list(dst)
	for _, t := range trees {
		p.add(t.sum)
	}
	p.combine(list, true)
}
