package random

import "math/bits"

// A Permutation is a shuffle of 0..n-1 that takes no memory: any position can
// be read without computing the others.
type Permutation struct {
	stream Stream
	n      uint64
	half   int // bits in each half of the Feistel network
}

// Permutation returns the stream's shuffle of 0..n-1.
func (s Stream) Permutation(n int) Permutation {
	// Halves under three bits would need many more rounds to mix evenly.
	return Permutation{s, uint64(n), max(3, (bits.Len(uint(n))+1)/2)}
}

// At returns the value at position i. It panics unless 0 <= i < n.
func (p Permutation) At(i int) int {
	x := uint64(i)
	if x >= p.n {
		panic("random: position outside the permutation")
	}
	// The network permutes a larger range; following its cycle until it comes
	// back under n permutes 0..n-1.
	for {
		if x = p.feistel(x); x < p.n {
			return int(x)
		}
	}
}

func (p Permutation) feistel(x uint64) uint64 {
	const rounds = 8
	mask := uint64(1)<<p.half - 1
	left, right := x>>p.half, x&mask
	for round := range uint64(rounds) {
		left, right = right, left^p.stream.Uint64(right*rounds+round)&mask
	}
	return left<<p.half | right
}
