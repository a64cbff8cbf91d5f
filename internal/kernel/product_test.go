package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// reference computes a product exactly as Product's comment defines it.
func reference(p Product, fused bool) {
	for i := range p.C.Rows {
		for j, c := range p.C.Row(i) {
			if !p.Accumulate {
				c = 0
			}
			for lo := 0; lo < p.A.Cols; lo += SumBlock {
				var sum float32
				for k := lo; k < min(lo+SumBlock, p.A.Cols); k++ {
					if a, b := p.A.at(i, k), p.B.at(k, j); fused {
						sum = float32(float64(a)*float64(b) + float64(sum))
					} else {
						sum += float32(a * b)
					}
				}
				c += sum + 0
			}
			if p.Bias != nil {
				c += p.Bias[j]
			}
			if p.ReLU {
				c = relu(c)
			}
			switch p.Then {
			case PlusD:
				c += p.d().at(i, j)
			case TimesD:
				c *= p.d().at(i, j)
			}
			p.C.Row(i)[j] = c
		}
	}
}

func (m Matrix) at(i, j int) float32 { return m.Data[i*m.RowStride+j*m.ColStride] }

// view returns a matrix whose rows, or columns if transposed, lie gap apart,
// and whose last element is the last before the fence.
func (f fence) view(seed uint64, rows, cols, gap int, transposed bool) Matrix {
	if transposed {
		return f.view(seed, cols, rows, gap, false).T()
	}
	return Matrix{f.hold(numbers(seed, max(0, rows*(cols+gap)-gap))), rows, cols, max(1, cols+gap), 1}
}

func productShapes() (shapes [][3]int) {
	for rows := 1; rows <= tileRows; rows++ { // every tile routine
		for _, cols := range []int{8, 16, 32, 48, 64, 133} {
			shapes = append(shapes, [3]int{rows, cols, 4 + rows})
		}
	}
	for depth := 60; depth < 100; depth++ { // on both sides of where a tile begins to fetch row by row
		shapes = append(shapes, [3]int{1 + depth%13, 80, depth})
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		shapes = append(shapes, [3]int{1 + r.IntN(30), 1 + r.IntN(90), 1 + r.IntN(30)})
	}
	for range 4 { // four times, to meet each pair of transpositions
		shapes = append(shapes, [][3]int{
			{0, 5, 5}, {1, 0, 5}, {5, 21, 0}, {1, 1, 1}, {7, 19, SumBlock}, {8, 65, SumBlock + 1}, {9, 10, 784},
			{blockRows + 3, 9, 11}, {13, 2*blockCols + 7, 21}, {55, blockCols + 16, 5}, {blockRows + 3, 16, 11}, {7, 80, SumBlock + 9},
			{8, blockRows + 5, 9}, {16, 70, SumBlock + 3}, {32, 130, 250}, {16, 170, 217}, // computed as its transpose, if B is transposed
		}...)
	}
	return shapes
}

func TestMatMulMatchesItsDefinition(t *testing.T) {
	const room = 1 << 16
	a, b, c, d, bias := newFence(t, room), newFence(t, room), newFence(t, room), newFence(t, room), newFence(t, room)
	eachSet(t, func(t *testing.T, s Set) {
		var scratch Scratch
		r := rand.New(rand.NewPCG(3, 4))
		for i, shape := range productShapes() {
			rows, cols, depth := shape[0], shape[1], shape[2]
			p := Product{
				A: a.view(1, rows, depth, r.IntN(3), i&1 != 0), B: b.view(2, depth, cols, r.IntN(3), i&2 != 0),
				C: c.view(3, rows, cols, r.IntN(3), false), Accumulate: r.IntN(2) == 0, ReLU: r.IntN(3) == 0,
			}
			if r.IntN(2) == 0 {
				p.Bias = bias.hold(numbers(4, cols))
			}
			p.D = d.hold(numbers(5, len(p.C.Data)))
			for _, p.Then = range []Combination{0, PlusD, TimesD} {
				want := p
				want.C.Data = slices.Clone(p.C.Data)
				reference(want, s != Go)
				s.MatMul(p, &scratch)
				sameBits(t, fmt.Sprintf("case %d, %v, then %d", i, shape, p.Then), p.C.Data, want.C.Data) // the gaps too
			}
		}
	})
}

func TestMatMulInPiecesKeepsTheBits(t *testing.T) {
	const rows, cols, depth = 23, 85, 300
	a, b := Dense(numbers(1, rows*depth), rows, depth), Dense(numbers(2, depth*cols), cols, depth).T()
	eachSet(t, func(t *testing.T, s Set) {
		var scratch Scratch
		whole := Product{C: Dense(make([]float32, rows*cols), rows, cols), A: a, B: b, Bias: numbers(3, cols)}
		whole.Then, whole.D = TimesD, numbers(4, rows*cols)
		s.MatMul(whole, &scratch)
		pieces := whole
		pieces.C.Data = slices.Repeat([]float32{nan}, rows*cols)
		for _, cut := range [][4]int{{0, 1, 0, cols}, {1, rows, 0, 3}, {1, 9, 3, cols}, {9, rows, 3, cols}} {
			s.MatMul(pieces.Slice(cut[0], cut[1], cut[2], cut[3]), &scratch)
		}
		sameBits(t, "pieces", pieces.C.Data, whole.C.Data)
		if allocs := testing.AllocsPerRun(2, func() { s.MatMul(whole, &scratch) }); allocs != 0 {
			t.Errorf("%v allocations", allocs)
		}
	})
}

func TestFusedReLUKeepsNaNs(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set) {
		c := Dense(make([]float32, 3), 1, 3)
		s.MatMul(Product{C: c, A: Dense([]float32{1}, 1, 1), B: Dense([]float32{nan, -inf, 2}, 1, 3), ReLU: true}, new(Scratch))
		sameBits(t, "C", c.Data, []float32{nan, 0, 2})
	})
}

func TestMatMulRefusesWhatDoesNotFit(t *testing.T) {
	m := func(rows, cols int) Matrix { return Dense(make([]float32, rows*cols), rows, cols) }
	short := m(4, 16)
	short.Data = short.Data[1:]
	for name, p := range map[string]Product{
		"depth":        {C: m(2, 16), A: m(2, 3), B: m(4, 16)},
		"rows":         {C: m(3, 16), A: m(2, 4), B: m(4, 16)},
		"short slice":  {C: m(2, 16), A: m(2, 4), B: short},
		"short bias":   {C: m(2, 16), A: m(2, 4), B: m(4, 16), Bias: make([]float32, 15)},
		"short D":      {C: m(2, 16), A: m(2, 4), B: m(4, 16), Then: PlusD, D: make([]float32, 31)},
		"transposed C": {C: m(16, 2).T(), A: m(2, 4), B: m(4, 16)},
	} {
		t.Run(name, func(t *testing.T) { mustPanic(t, func() { Best().MatMul(p, new(Scratch)) }) })
	}
}

func TestCopyTakesEitherOrientation(t *testing.T) {
	from, to := newFence(t, 1<<15), newFence(t, 1<<15)
	eachSet(t, func(t *testing.T, s Set) {
		for _, rows := range []int{1, 3, 4, 9, 261} {
			for _, cols := range []int{1, 7, 8, 16, 27, 80} {
				for _, transposed := range []bool{false, true} {
					src, dst := from.view(1, rows, cols, 1, transposed), to.view(2, rows, cols, 2, false)
					want := slices.Clone(dst.Data)
					for i := range rows * cols {
						want[i/cols*dst.RowStride+i%cols] = src.at(i/cols, i%cols)
					}
					s.Copy(dst, src)
					sameBits(t, []int{rows, cols}, dst.Data, want)
				}
			}
		}
	})
}

func TestLongSumsStayAccurate(t *testing.T) {
	const n = 1 << 16
	x := numbers(1, n)
	var want float64
	for _, v := range x {
		want += math.Pow(float64(v), 2)
	}
	eachSet(t, func(t *testing.T, s Set) {
		c := Dense([]float32{0}, 1, 1)
		s.MatMul(Product{C: c, A: Dense(x, 1, n), B: Dense(x, n, 1)}, new(Scratch))
		within(t, "MatMul", c.Data[0], want, 0, 1e-6)
		within(t, "Dot", s.Dot(x, x), want, 0, 1e-6)
	})
}

// BenchmarkMatMul is what scripts/bench-matmul.py compares with OpenBLAS. A
// case is named for its model, whether A and B are transposed, and M×N×K.
func BenchmarkMatMul(b *testing.B) {
	type shape struct {
		model, form       string
		rows, cols, depth int
	}
	shapes := []shape{{"square", "NN", 1024, 1024, 1024}, {"square", "NT", 1024, 1024, 1024}, {"square", "TN", 1024, 1024, 1024}}
	for _, batch := range []int{128, 16} { // weights are [out, in]
		for _, layer := range [][2]int{{784, 512}, {512, 256}, {256, 10}} {
			in, out := layer[0], layer[1]
			shapes = append(shapes, shape{"mlp", "NT", batch, out, in}, shape{"mlp", "NN", batch, in, out}, shape{"mlp", "TN", out, in, batch})
		}
	}
	for _, layer := range [][2]int{{256, 768}, {256, 256}, {256, 1024}, {1024, 256}} { // weights are [in, out]
		const tokens = 8 * 128
		in, out := layer[0], layer[1]
		shapes = append(shapes, shape{"gpt2", "NN", tokens, out, in}, shape{"gpt2", "NT", tokens, in, out}, shape{"gpt2", "TN", in, out, tokens})
	}
	for _, s := range Available() {
		for _, c := range shapes {
			b.Run(fmt.Sprintf("%s/%s/%s/%dx%dx%d", s, c.model, c.form, c.rows, c.cols, c.depth), func(b *testing.B) {
				benchmarkProduct(b, s, product(c.form, c.rows, c.cols, c.depth))
			})
		}
	}
}

// product returns one of random numbers. Its form says whether A and B are transposed.
func product(form string, rows, cols, depth int) Product {
	operand := func(rows, cols int, form byte) Matrix {
		if form == 'T' {
			return Dense(numbers(1, rows*cols), cols, rows).T()
		}
		return Dense(numbers(2, rows*cols), rows, cols)
	}
	return Product{C: operand(rows, cols, 'N'), A: operand(rows, depth, form[0]), B: operand(depth, cols, form[1])}
}

func benchmarkProduct(b *testing.B, s Set, p Product) {
	var scratch Scratch
	s.MatMul(p, &scratch)
	for b.Loop() {
		s.MatMul(p, &scratch)
	}
	b.ReportMetric(2*float64(p.C.Rows*p.C.Cols*p.A.Cols)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
}
