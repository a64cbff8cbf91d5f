package kernel

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// thin sets about the given percentage of x to zero.
func thin(x []float32, percent int) []float32 {
	r := rand.New(rand.NewPCG(5, 6))
	for i := range x {
		if r.IntN(100) < percent {
			x[i] *= 0 // of either sign
		}
	}
	return x
}

func TestSkippingZerosKeepsTheBits(t *testing.T) {
	shapes := [][3]int{{8, 128, 1}, {9, 128, maskTerms + 9}, {10, 141, SumBlock + 5}, {sparseRows + 1, 128, 3}, {11, 200, SumBlock}}
	for panels := 1; panels <= 6; panels++ { // every band routine, in a last block of its own
		shapes = append(shapes, [3]int{9, blockCols*3 + 16*panels, 12})
	}
	const room = 1 << 16
	a, b, c, bias := newFence(t, room), newFence(t, room), newFence(t, room), newFence(t, room)
	eachSet(t, func(t *testing.T, s Set) {
		var scratch Scratch
		r := rand.New(rand.NewPCG(3, 4))
		for i := range 4 * len(shapes) {
			rows, cols, depth := shapes[i/4][0], shapes[i/4][1], shapes[i/4][2]
			p := Product{
				A: a.view(1, rows, depth, r.IntN(3), i&1 != 0), B: b.view(2, depth, cols, r.IntN(3), i&2 != 0),
				C: c.view(3, rows, cols, r.IntN(3), false), Accumulate: r.IntN(2) == 0, ReLU: r.IntN(3) == 0,
				Stream: r.IntN(2) == 0,
			}
			if thin(p.A.Data, 70); r.IntN(2) == 0 {
				p.Bias = bias.hold(numbers(4, cols))
			}
			if r.IntN(2) == 0 { // each must still spoil a whole column of C
				p.B.Data[r.IntN(len(p.B.Data))], p.B.Data[r.IntN(len(p.B.Data))] = inf, nan
			}
			if s.worthSkipping(&p) != (s != Go) {
				t.Fatalf("case %d, %v, takes the wrong path", i, shapes[i/4])
			}
			want := p
			want.C.Data = slices.Clone(p.C.Data)
			reference(want, s != Go)
			s.MatMul(p, &scratch)
			sameBits(t, fmt.Sprintf("case %d, %v", i, shapes[i/4]), p.C.Data, want.C.Data)
			if allocs := testing.AllocsPerRun(1, func() { s.MatMul(p, &scratch) }); allocs != 0 {
				t.Errorf("case %d: %v allocations", i, allocs)
			}
		}
	})
}

// Whichever routine packs it, an infinity in B spoils its column, though A is all zeros.
func TestNoInfinityIsSkipped(t *testing.T) {
	const rows, cols, depth = 9, 133, maskTerms + 7
	eachSet(t, func(t *testing.T, s Set) {
		var scratch Scratch
		for _, form := range []string{"NN", "NT"} {
			p := product(form, rows, cols, depth)
			clear(p.A.Data)
			for j := range cols {
				b := &p.B.Data[j%depth*p.B.RowStride+j*p.B.ColStride]
				*b = inf
				s.MatMul(p, &scratch)
				*b = 1
				want := make([]float32, cols)
				want[j] = nan
				sameBits(t, fmt.Sprintf("%s, column %d", form, j), p.C.Data, slices.Repeat(want, rows))
			}
		}
	})
}

func TestStreamingKeepsTheBits(t *testing.T) {
	const rows, cols, depth = 40, 208, 16
	eachSet(t, func(t *testing.T, s Set) {
		p := product("TN", rows, cols, depth)
		thin(p.A.Data, 70)
		s.MatMul(p, new(Scratch))
		streamed := Product{C: Dense(Aligned(new([]float32), rows*cols), rows, cols), A: p.A, B: p.B, Stream: true}
		s.MatMul(streamed, new(Scratch))
		sameBits(t, "C", streamed.C.Data, p.C.Data)
	})
}

// The first term underflows to -0. The second is +0 if it is added, and nothing if it is skipped.
func TestASumOfZeroHasOneSign(t *testing.T) {
	const rows, cols = 9, 128
	eachSet(t, func(t *testing.T, s Set) {
		p := Product{
			C: Dense(make([]float32, rows*cols), rows, cols),
			A: Dense(slices.Repeat([]float32{-1e-30, 0}, rows), rows, 2),
			B: Dense(slices.Repeat([]float32{1e-30}, 2*cols), 2, cols),
		}
		s.MatMul(p, new(Scratch))
		s.MatMul(p.Slice(0, 1, 0, cols), new(Scratch))
		sameBits(t, "C", p.C.Data, make([]float32, rows*cols))
	})
}

func TestDenseProductsSkipNothing(t *testing.T) {
	if p := product("NN", 64, 256, 64); AVX2.worthSkipping(&p) {
		t.Error("a product without zeros is taken for a sparse one")
	}
}

// BenchmarkSparse shows at which share of zeros leaving them out begins to pay.
// Its rate counts the terms that are left out too.
func BenchmarkSparse(b *testing.B) {
	for _, c := range []struct {
		form              string
		rows, cols, depth int
	}{{"NT", 128, 512, 784}, {"TN", 512, 784, 128}, {"NN", 128, 512, 256}, {"NT", 16, 512, 784}, {"TN", 512, 784, 16}, {"NN", 16, 512, 256}} {
		for _, percent := range []int{0, 25, 40, 50, 80} {
			b.Run(fmt.Sprintf("%s/%dx%dx%d/%d%%", c.form, c.rows, c.cols, c.depth, percent), func(b *testing.B) {
				p := product(c.form, c.rows, c.cols, c.depth)
				thin(p.A.Data, percent)
				benchmarkProduct(b, Best(), p)
			})
		}
	}
}
