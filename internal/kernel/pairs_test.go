package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/sys/cpu"
)

func needPairs(t testing.TB) {
	if Best() != AVX512 || !cpu.X86.HasAVX512BF16 {
		t.Skip("this CPU lacks AVX512-BF16")
	}
}

// halfMatrix holds bfloat16 values of about the given size, a tenth of them zeros.
func halfMatrix(rng *rand.Rand, rows, cols int, transposed bool, size float64) Matrix {
	if transposed {
		return halfMatrix(rng, cols, rows, false, size).T()
	}
	m := Dense(make([]float32, rows*cols), rows, cols)
	for i := range m.Data {
		if rng.IntN(10) > 0 {
			m.Data[i] = math.Float32frombits(math.Float32bits(float32(size*rng.NormFloat64())) &^ 0xffff)
		}
	}
	return m
}

func TestBFloat16ProductsHaveTheBitsOfFloat32Ones(t *testing.T) {
	needPairs(t)
	rng, paired := rand.New(rand.NewPCG(1, 2)), 0
	pick := func(choices ...int) int { return choices[rng.IntN(len(choices))] }
	for range 300 {
		rows, cols, depth := pick(32, 37, 112, 1104), pick(32, 45, 80, 592), pick(2, 32, 33, 96, 288, 530)
		size := func() float64 { return math.Ldexp(1, pick(0, 0, 0, -40, -55, -70, -125, 60)) }
		p := Product{
			A: halfMatrix(rng, rows, depth, pick(0, 1) == 1, size()), B: halfMatrix(rng, depth, cols, pick(0, 1) == 1, size()),
			C: halfMatrix(rng, rows, cols, false, 1e-38), Accumulate: pick(0, 1) == 1, ReLU: pick(0, 0, 1) == 1,
		}
		if pick(0, 0, 1) == 1 {
			p.Bias = numbers(1, cols)
		}
		fast, scratch := p, &Scratch{}
		fast.C.Data, fast.BFloat16 = slices.Clone(p.C.Data), true
		AVX512.MatMul(fast, scratch)
		if scratch.a == nil && p.A.ColStride != 1 { // The float32 tiles would have transposed A there.
			paired++
		}
		AVX512.MatMul(p, scratch)
		for i, want := range p.C.Data {
			if got := fast.C.Data[i]; math.Float32bits(got) != math.Float32bits(want) && !math.IsNaN(float64(got)+float64(want)) {
				t.Fatalf("%dx%dx%d: element %d is %g, want %g", rows, depth, cols, i, got, want)
			}
		}
	}
	if paired < 5 {
		t.Errorf("only %d products were seen to use the instruction", paired)
	}
}

func BenchmarkBFloat16Product(b *testing.B) {
	needPairs(b)
	rng, scratch := rand.New(rand.NewPCG(1, 2)), &Scratch{}
	for form, shape := range [][3]int{{1024, 256, 1024}, {1024, 1024, 256}, {256, 1024, 1024}} {
		p := Product{A: halfMatrix(rng, shape[0], shape[1], form == 2, 1), B: halfMatrix(rng, shape[1], shape[2], form == 1, 1)}
		p.C = halfMatrix(rng, shape[0], shape[2], false, 1)
		for _, p.BFloat16 = range []bool{false, true} {
			b.Run(fmt.Sprint(shape, p.BFloat16), func(b *testing.B) {
				for b.Loop() {
					AVX512.MatMul(p, scratch)
				}
				b.ReportMetric(2*float64(shape[0]*shape[1]*shape[2]*b.N)/float64(b.Elapsed()), "GFLOP/s")
			})
		}
	}
}
