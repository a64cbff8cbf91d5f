package schedule

// exchange plans one chunk of an all-to-all, gather or scatter.
func (p *Planner) exchange(chunk int) {
	width := p.call.Count
	if p.chunks > 1 {
		width = max(1, p.chunkLen()/len(p.spans))
	}
	w := window{chunk * width, width}
	p.exchangeInNode(w)
	switch {
	case p.nodes == 1:
	case p.call.Op == AllToAll:
		p.rotate(w)
	default:
		p.exchangeWithRoot(w)
	}
	p.endPart(1)
	if (p.direct || p.nodes > 1) && chunk == p.chunks-1 {
		p.syncNode()
	}
}

// A window is the part of each pair's data that one chunk carries.
type window struct{ start, width int }

func (w window) of(buf Buffer, place, off, length int) Ref {
	start := min(w.start, length)
	return Ref{buf, place, off + start, min(w.width, length-start)}
}

// pair returns what moves between this rank and another.
func (p *Planner) pair(other int) (pair Pair) {
	n, root := p.call.Count, p.call.Root
	switch {
	case p.call.Pairs != nil:
		return p.call.Pairs[other]
	case p.call.Op == AllToAll:
		return Pair{other * n, n, other * n, n, p.rank * n}
	case p.call.Op == Gather:
		if other == root {
			pair.SendLen = n
		}
		if p.rank == root {
			pair.RecvOff, pair.RecvLen = other*n, n
		}
	default:
		if p.rank == root {
			pair.SendOff, pair.SendLen = other*n, n
		}
		if other == root {
			pair.RecvLen, pair.PeerOff = n, p.rank*n
		}
	}
	return pair
}

func (p *Planner) outgoing(w window, to int) Ref {
	pair := p.pair(to)
	return w.of(In, p.place, pair.SendOff, pair.SendLen)
}

func (p *Planner) incoming(w window, from int) Ref {
	pair := p.pair(from)
	return w.of(Out, p.place, pair.RecvOff, pair.RecvLen)
}

func (p *Planner) exchangeInNode(w window) {
	ranks := p.layout.Ranks[p.node]
	if !p.direct {
		for place, to := range ranks {
			if src := p.outgoing(w, to); to != p.rank {
				p.copy(Ref{Stage, p.place, place * w.width, src.Len}, src)
			}
		}
		p.sync()
	}
	for k := range ranks {
		place := mod(p.place-k, p.local)
		dst := p.incoming(w, ranks[place])
		if pair := p.pair(ranks[place]); p.direct || k == 0 {
			p.copy(dst, w.of(In, place, pair.PeerOff, pair.RecvLen))
		} else {
			p.copy(dst, Ref{Stage, place, p.place * w.width, dst.Len})
		}
	}
}

// rotate sends to rank r+k and receives from r-k, for each k.
func (p *Planner) rotate(w window) {
	ranks, stepwise := len(p.spans), p.choice.levels[1] == Pairwise
	receive := func(k int) {
		if from := mod(p.rank-k, ranks); p.layout.Node[from] != p.node {
			p.join(p.incoming(w, from))
			p.recv(from)
		}
	}
	for k := 1; k < ranks; k++ {
		if to := (p.rank + k) % ranks; p.layout.Node[to] != p.node {
			p.join(p.outgoing(w, to))
			p.send(to)
		}
		if stepwise {
			receive(k)
		}
	}
	p.endPart(0)
	for k := 1; k < ranks && !stepwise; k++ {
		receive(k)
	}
}

// exchangeWithRoot has each rank of another node send to the root, which answers once
// it has heard from all. One of the two messages is empty.
func (p *Planner) exchangeWithRoot(w window) {
	root := p.call.Root
	if p.layout.Node[root] != p.node {
		p.join(p.outgoing(w, root))
		p.send(root)
		p.endPart(1)
		p.join(p.incoming(w, root))
		p.recv(root)
		return
	}
	p.endPart(0)
	if p.rank != root {
		return
	}
	for other, node := range p.layout.Node {
		if node != p.node {
			p.join(p.incoming(w, other))
			p.recv(other)
		}
	}
	for other, node := range p.layout.Node {
		if node != p.node {
			p.join(p.outgoing(w, other))
			p.send(other)
		}
	}
}
