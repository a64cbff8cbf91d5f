package schedule

import (
	"iter"
	"math/bits"
)

// A pattern is an algorithm's messages for n parties that each own one slice.
// The parties are a node's ranks on level 0, and the nodes on level 1.
type pattern struct {
	algorithm Algorithm
	n         int
	gather    bool // all-gather, not reduce-scatter
}

// A move is what one party does in one round. A party of -1 is nobody.
type move struct {
	to, from int
	send     sliceSet // what goes to the party to
	replace  bool     // in a reduce-scatter, what arrives is already complete
}

// A sliceSet is the slices first, first+stride, ..., modulo n.
type sliceSet struct{ first, stride, count, n int }

func (s sliceSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < s.count && yield(mod(s.first+i*s.stride, s.n)); {
			i++
		}
	}
}

func mod(a, n int) int { return (a%n + n) % n }

func (t pattern) rounds() int {
	switch t.algorithm {
	case HalvingDoubling:
		if t.folded() > 0 {
			return bits.Len(uint(t.n)) + 1
		}
		return bits.Len(uint(t.n)) - 1
	case NHR, NB:
		return bits.Len(uint(t.n - 1))
	}
	return t.n - 1
}

// move returns party r's part in round k.
func (t pattern) move(r, k int) move {
	shift := func(by, first, stride, count int) move {
		return move{to: mod(r+by, t.n), from: mod(r-by, t.n), send: sliceSet{first, stride, count, t.n}}
	}
	switch t.algorithm {
	case Ring:
		if t.gather {
			return shift(1, r-k, 0, 1)
		}
		return shift(1, r-1-k, 0, 1)
	case HalvingDoubling:
		return t.halveOrDouble(r, k)
	case NHR:
		if t.gather {
			d := 1 << (t.rounds() - 1 - k)
			return shift(d, r, -2*d, (t.n-1+d)/(2*d))
		}
		d := 1 << k
		return shift(-d, r-d, -2*d, (t.n-1+d)/(2*d))
	case NB:
		d := 1 << k
		if t.gather {
			return shift(d, r, -1, min(d, t.n-d))
		}
		return shift(d, r+d, 2*d, (t.n-1+d)/(2*d))
	}
	if t.gather {
		return shift(k+1, r, 0, 1)
	}
	return shift(k+1, r+k+1, 0, 1)
}

// arriving returns the slices that come to the party that makes move m in round k.
func (t pattern) arriving(m move, k int) sliceSet {
	if m.from < 0 {
		return sliceSet{}
	}
	return t.move(m.from, k).send
}

// folded returns how many parties exceed a power of two. In H-D_R that many odd
// parties fold into their even neighbours.
func (t pattern) folded() int {
	if t.algorithm != HalvingDoubling {
		return 0
	}
	return t.n - 1<<(bits.Len(uint(t.n))-1)
}

func (t pattern) halveOrDouble(r, k int) move {
	extra := t.folded()
	if extra > 0 {
		if k == 0 || k == t.rounds()-1 {
			return t.fold(r, k == 0)
		}
		k--
	}
	if r < 2*extra && r%2 == 1 {
		return move{to: -1, from: -1}
	}
	// The others are renumbered from 0, and party maps such a number back.
	party := func(v int) int { return v + min(v, extra) }
	me, distance := r-min(r/2, extra), 1<<k
	half := me
	if !t.gather {
		distance = (t.n - extra) >> (k + 1)
		half = me ^ distance
	}
	lo := half &^ (distance - 1)
	peer := party(me ^ distance)
	return move{to: peer, from: peer, send: sliceSet{party(lo), 1, party(lo+distance) - party(lo), t.n}}
}

// fold is H-D_R's first round, from odd to even, or its last, from even to odd.
func (t pattern) fold(r int, first bool) move {
	switch {
	case r >= 2*t.folded():
		return move{to: -1, from: -1}
	case first != (r%2 == 1):
		return move{to: -1, from: r ^ 1, replace: !first}
	case first == t.gather:
		return move{to: r ^ 1, from: -1, send: sliceSet{r | 1, 0, 1, t.n}}
	}
	return move{to: r ^ 1, from: -1, send: sliceSet{0, 1, t.n, t.n}}
}
