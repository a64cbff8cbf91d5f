package kernel

import (
	"fmt"
	"slices"
	"testing"
)

// serialTree reduces level by level, as the canonical order is defined.
func serialTree(op Op, level [][]float32) []float32 {
	for len(level) > 1 {
		var next [][]float32
		for pair := range slices.Chunk(level, 2) {
			result := slices.Clone(pair[0])
			if len(pair) == 2 {
				Go.Combine(op, result, result, pair[1])
			}
			next = append(next, result)
		}
		level = next
	}
	return slices.Clone(level[0])
}

func buffers(count, n int) [][]float32 {
	all := make([][]float32, count)
	for i := range all {
		all[i] = numbers(uint64(i), n)
	}
	return all
}

func TestTreeIsCanonical(t *testing.T) {
	last := newFence(t, beyondCache+21)
	check := func(t *testing.T, s Set, op Op, sources, n int, divisor float32) {
		srcs := buffers(sources, n)
		srcs[sources-1] = last.hold(srcs[sources-1])
		want := serialTree(op, srcs)
		Go.DivScalar(want, want, divisor)
		dsts := srcs // as in an all-reduce
		if n%2 == 0 {
			dsts = [][]float32{srcs[sources/2], make([]float32, n), make([]float32, n)}
		}
		s.Tree(op, dsts, srcs, divisor)
		for i, dst := range dsts {
			sameBits(t, fmt.Sprintf("op %d of %d sources over %g, destination %d", op, sources, divisor, i), dst, want)
		}
	}
	eachSet(t, func(t *testing.T, s Set) {
		for sources := 1; sources <= 35; sources++ {
			for op := OpSum; op <= OpMax; op++ {
				for _, n := range []int{0, 1, 16, 53} {
					check(t, s, op, sources, n, 1)
				}
			}
			check(t, s, OpSum, sources, treeBlock+19, float32(sources))
		}
		check(t, s, OpSum, 3, longestCall+21, 3)
		check(t, s, OpSum, 2, beyondCache+21, 1)
	})
}

func TestTreeDoesNotAllocate(t *testing.T) {
	a, b := numbers(1, 100), numbers(2, 100)
	if allocs := testing.AllocsPerRun(2, func() { Best().Tree(OpSum, [][]float32{a, b}, [][]float32{a, b, a}, 3) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

// BenchmarkTree is one rank's work in an all-reduce: its slice of every buffer.
func BenchmarkTree(b *testing.B) {
	for _, ranks := range []int{2, 4, 8, 16} {
		for _, bytes := range []int{1 << 10, 64 << 10, 1 << 20, 64 << 20} {
			b.Run(fmt.Sprintf("ranks=%d/bytes=%d", ranks, bytes), func(b *testing.B) {
				parts := buffers(ranks, bytes/4/ranks)
				b.SetBytes(int64(bytes))
				for b.Loop() {
					Best().Tree(OpSum, parts, parts, 1)
				}
			})
		}
	}
}
