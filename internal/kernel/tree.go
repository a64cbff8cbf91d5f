package kernel

// An Op is a way to combine two numbers.
type Op uint8

// The ops of [Set.Combine] and [Set.Tree].
const (
	OpSum Op = iota
	OpProduct
	OpMin
	OpMax
)

// Combine sets dst = a op b.
func (s Set) Combine(op Op, dst, a, b []float32) {
	switch op {
	case OpSum:
		s.Add(dst, a, b)
	case OpProduct:
		s.Mul(dst, a, b)
	case OpMin:
		s.Min(dst, a, b)
	case OpMax:
		s.Max(dst, a, b)
	}
}

// treeBlock elements are reduced at a time, so that partial results stay in
// the first-level cache and each source is read from memory once.
const treeBlock = 1024

// From beyondCache elements on, sources tend to come from memory, and asking for them early pays.
const beyondCache = 1 << 20

// Tree combines the sources element by element, divides by divisor unless it
// is 1, and writes the result to every destination. The order is the canonical
// tree: sources (0,1), (2,3), ..., then those results in pairs, with an odd one
// out moving up unchanged.
//
// dsts[0] gives the length. Any destination may also be a source.
func (s Set) Tree(op Op, dsts, srcs [][]float32, divisor float32) {
	n, done := len(dsts[0]), 0
	switch {
	case op != OpSum:
	case len(srcs) == 2 && len(dsts) == 2 && divisor == 1:
		// Between two ranks, walking the lists would cost as much as the sum.
		if n < beyondCache {
			done = vecAddTwice(s, dsts[0], dsts[1], srcs[0], srcs[1])
		} else {
			done = vecAddTwiceLong(s, dsts[0], dsts[1], srcs[0], srcs[1])
		}
	default:
		done = vecTree(s, dsts, srcs, divisor)
	}
	for lo := done; lo < n; lo += treeBlock {
		hi := min(lo+treeBlock, n)
		result := dsts[0][lo:hi]
		s.subtree(op, result, srcs, lo)
		if divisor != 1 {
			s.DivScalar(result, result, divisor)
		}
		for _, dst := range dsts[1:] {
			copy(dst[lo:hi], result)
		}
	}
}

// subtree reduces the block at lo, and writes dst only with its last reads.
func (s Set) subtree(op Op, dst []float32, srcs [][]float32, lo int) {
	switch len(srcs) {
	case 0:
		panic("kernel: a tree needs a source")
	case 1:
		copy(dst, srcs[0][lo:lo+len(dst)])
	case 2:
		s.Combine(op, dst, srcs[0][lo:], srcs[1][lo:])
	default:
		var left [treeBlock]float32
		half := 2
		for 2*half < len(srcs) {
			half *= 2
		}
		s.subtree(op, left[:len(dst)], srcs[:half], lo)
		s.subtree(op, dst, srcs[half:], lo)
		s.Combine(op, dst, left[:], dst)
	}
}
