package kernel

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"testing"
)

// operands are the slices of one call, all of one length.
type operands [5][]float32

// A call runs one kernel. Its results are the operands and the returned number.
type call struct {
	name string
	run  func(s Set, x *operands, first int) float32
}

func unary(name string, f func(Set, []float32, []float32)) call {
	return call{name, func(s Set, x *operands, _ int) float32 { f(s, x[0], x[1]); return 0 }}
}

func pairwise(name string, f func(Set, []float32, []float32, []float32)) call {
	return call{name, func(s Set, x *operands, _ int) float32 { f(s, x[0], x[1], x[2]); return 0 }}
}

func update(name string, f func(s Set, x *operands)) call {
	return call{name, func(s Set, x *operands, _ int) float32 { f(s, x); return 0 }}
}

func reduction(name string, f func(s Set, x *operands) float32) call {
	return call{name, func(s Set, x *operands, _ int) float32 { return f(s, x) }}
}

var (
	testSGD     = SGD{0.5, 0.01, 0.9, 0.8, 0.1, 0.09}
	testAdam    = Adam{0.5, 0.01, 0.9, 0.1, 0.999, 0.001, 0.003, 7, 1e-4, 0.02}
	testRMSProp = RMSProp{0.5, 0.01, 0.99, 0.02, 0.3, 1e-3, 1e-4, 0.9, 0.1}
)

// elementwise kernels give each element a result of its own.
var elementwise = slices.Concat(roundings(), []call{
	pairwise("Add", Set.Add), pairwise("Sub", Set.Sub), pairwise("Mul", Set.Mul), pairwise("Div", Set.Div),
	pairwise("Min", Set.Min), pairwise("Max", Set.Max), unary("Sqrt", Set.Sqrt), unary("Exp", Set.Exp),
	unary("ReLU", Set.ReLU), pairwise("ReLUGrad", Set.ReLUGrad),
	unary("Sigmoid", Set.Sigmoid), pairwise("SigmoidGrad", Set.SigmoidGrad),
	unary("Tanh", Set.Tanh), pairwise("TanhGrad", Set.TanhGrad),
	unary("GELU", Set.GELU), pairwise("GELUGrad", Set.GELUGrad),
	unary("SiLU", Set.SiLU), pairwise("SiLUGrad", Set.SiLUGrad),
	unary("ExactGELU", Set.ExactGELU), pairwise("ExactGELUGrad", Set.ExactGELUGrad),
	unary("HardSwish", Set.HardSwish), pairwise("HardSwishGrad", Set.HardSwishGrad),
	update("Clip", func(s Set, x *operands) { s.Clip(x[0], x[1], -0.5, 0.25) }),
	update("ClipGrad", func(s Set, x *operands) { s.ClipGrad(x[0], x[1], x[2], -0.5, 0.25) }),
	update("MulAdd", func(s Set, x *operands) { s.MulAdd(x[0], x[1], x[2], x[3]) }),
	update("AddProducts", func(s Set, x *operands) { s.AddProducts(x[0], x[1], x[2], x[3], x[4]) }),
	update("MaxGrad", func(s Set, x *operands) { s.Max(x[4], x[4], x[3]); s.MaxGrad(x[0], x[2], x[3], x[4]) }),
	update("Moments", func(s Set, x *operands) { s.Moments(x[1], x[0], x[2], x[3]) }),
	update("BatchNorm", func(s Set, x *operands) { s.BatchNorm(x[0], x[1], &Affine{x[2], x[3], x[4], 0}) }),
	update("BatchNormSums", func(s Set, x *operands) { s.BatchNormSums(x[1], x[2], x[0], x[3], &Affine{x[4], x[2], x[1], 0}) }),
	update("BatchNormGrad", func(s Set, x *operands) { s.BatchNormGrad(x[0], x[1], x[2], x[3], x[4], &Affine{x[4], x[3], x[1], 0}) }),
	update("Scale", func(s Set, x *operands) { s.Scale(x[0], x[1], 0.3) }),
	update("DivScalar", func(s Set, x *operands) { s.DivScalar(x[0], x[1], 3) }),
	update("AddScaled", func(s Set, x *operands) { s.AddScaled(x[0], x[1], x[2], 0.3) }),
	update("NormGainGrad", func(s Set, x *operands) { s.NormGainGrad(x[0], x[1], x[2], []float32{0.1, 0.7}) }),
	update("PlainSGD", func(s Set, x *operands) { s.SGD(x[0], x[1], nil, testSGD) }),
	update("SGD", func(s Set, x *operands) { s.SGD(x[0], x[1], x[2], testSGD) }),
	update("Adam", func(s Set, x *operands) { s.Adam(x[0], x[1], x[2], x[3], testAdam) }),
	update("AdamDirection", func(s Set, x *operands) { s.AdamDirection(x[0], x[1], x[2], x[3], x[4], testAdam) }),
	update("RMSProp", func(s Set, x *operands) { s.RMSProp(x[0], x[1], x[2], x[3], x[4], testRMSProp) }),
	update("PlainRMSProp", func(s Set, x *operands) { s.RMSProp(x[0], x[1], x[2], nil, nil, testRMSProp) }),
	{"Dropout", func(s Set, x *operands, first int) float32 {
		s.Dropout(x[0], x[1], 0.3, 7, 1<<32-40+uint64(first))
		return 0
	}},
})

func roundings() (calls []call) {
	for i := range 12 {
		r := Rounding{Half(i%2 + 1), Overflow(i / 2 % 3), i >= 6, 7, 1<<32 - 40}
		name := fmt.Sprintf("Round/format=%d/overflow=%d/stochastic=%t", r.Format, r.Overflow, r.Stochastic)
		calls = append(calls, call{name, func(s Set, x *operands, first int) float32 {
			if s.Round(x[0], x[1], r.From(first)) {
				return 1
			}
			return 0
		}})
	}
	return calls
}

// rowwise kernels hold a sum over their whole slice.
var rowwise = []call{
	reduction("Sum", func(s Set, x *operands) float32 { return s.Sum(x[0]) }),
	reduction("Dot", func(s Set, x *operands) float32 { return s.Dot(x[0], x[1]) }),
	reduction("Greatest", func(s Set, x *operands) float32 { return s.Greatest(x[0]) }),
	reduction("MaxAbs", func(s Set, x *operands) float32 { return s.MaxAbs(x[0]) }),
	reduction("ExpSum", func(s Set, x *operands) float32 { return s.expSum(x[0], x[1], 16, 16*s.Greatest(x[1])) }),
	reduction("LayerNorm", func(s Set, x *operands) float32 {
		var stats [2]float32
		s.LayerNorm(x[0], stats[:], x[1], x[2], x[3], 1e-5)
		return stats[0] + stats[1]
	}),
	reduction("RMSNorm", func(s Set, x *operands) float32 { return s.RMSNorm(x[0], x[1], x[2], 1e-5) }),
	update("BlockSquares", func(s Set, x *operands) { s.BlockSquares(x[2], x[1]) }),
	update("SoftmaxGrad", func(s Set, x *operands) { s.SoftmaxGrad(x[0], x[1], x[2], len(x[0]), 0.3) }),
	update("NormGrad", func(s Set, x *operands) { s.NormGrad(x[0], x[1], x[2], []float32{0.1, 0.7}, x[3], true) }),
}

func newOperands(fill func(seed uint64, n int) []float32, n int) *operands {
	var x operands
	for i := range x {
		x[i] = fill(uint64(i), n)
	}
	return &x
}

func (x *operands) each(f func(i int, operand []float32) []float32) *operands {
	var y operands
	for i := range x {
		y[i] = f(i, x[i])
	}
	return &y
}

func (x *operands) clone() *operands {
	return x.each(func(_ int, operand []float32) []float32 { return slices.Clone(operand) })
}

func (x *operands) cut(lo, hi int) *operands {
	return x.each(func(_ int, operand []float32) []float32 { return operand[lo:hi] })
}

func (x *operands) mustEqual(t *testing.T, name string, want *operands) {
	t.Helper()
	for i := range x {
		sameBits(t, fmt.Sprintf("%s, operand %d", name, i), x[i], want[i])
	}
}

func TestAssemblyMatchesItsTwin(t *testing.T) {
	lengths := []int{0, 1, 7, 15, 16, 17, 31, 32, 33, 100, 112, 255, 256, 257, 513, 2*longestCall + 53}
	var fences [len(operands{})]fence
	for i := range fences {
		fences[i] = newFence(t, slices.Max(lengths))
	}
	eachSet(t, func(t *testing.T, s Set) {
		for _, n := range lengths {
			for _, inputs := range []*operands{newOperands(numbers, n), newOperands(oddNumbers, min(n, 3000))} {
				for _, c := range slices.Concat(elementwise, rowwise) {
					got := inputs.each(func(i int, x []float32) []float32 { return fences[i].hold(x) })
					want := inputs.clone()
					sameBits(t, c.name+" returns", []float32{c.run(s, got, 0)}, []float32{c.run(Go, want, 0)})
					got.mustEqual(t, c.name, want)
				}
			}
		}
	})
}

func TestCuttingASliceKeepsTheBits(t *testing.T) {
	const n = 1100
	inputs := newOperands(oddNumbers, n)
	eachSet(t, func(t *testing.T, s Set) {
		for _, c := range elementwise {
			whole, parts := inputs.clone(), inputs.clone()
			c.run(s, whole, 0)
			for lo, size := 0, 1; lo < n; lo, size = lo+size, 3*size {
				c.run(s, parts.cut(lo, min(lo+size, n)), lo)
			}
			parts.mustEqual(t, c.name, whole)
		}
	})
}

func TestAnOutputMayBeAnInput(t *testing.T) {
	inputs := newOperands(numbers, 100)
	copy(inputs[0], inputs[1])
	eachSet(t, func(t *testing.T, s Set) {
		for _, c := range slices.Concat(elementwise, rowwise) {
			apart, aliased := inputs.clone(), inputs.clone()
			aliased[1] = aliased[0]
			c.run(s, apart, 0)
			c.run(s, aliased, 0)
			sameBits(t, c.name, aliased[0], apart[0])
		}
	})
}

// The checksum holds every architecture to the same bits, and shows when a
// change to a kernel changes users' results.
func TestResultsAreTheSameEverywhere(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set) {
		var results []byte
		for _, inputs := range []*operands{newOperands(numbers, 301), newOperands(oddNumbers, 301)} {
			for _, c := range slices.Concat(elementwise, rowwise) {
				x := inputs.clone()
				returned := c.run(s, x, 0)
				for _, v := range append(slices.Concat(x[:]...), returned) {
					results = binary.LittleEndian.AppendUint32(results, canonical(v))
				}
			}
		}
		if got, want := crc32.ChecksumIEEE(results), uint32(0x802ddd16); got != want {
			t.Errorf("checksum %#x, want %#x", got, want)
		}
	})
}

func TestKernelsDoNotAllocate(t *testing.T) {
	x := newOperands(numbers, 1000)
	for _, c := range slices.Concat(elementwise, rowwise) {
		if allocs := testing.AllocsPerRun(2, func() { c.run(Best(), x, 0) }); allocs != 0 {
			t.Errorf("%s allocates %v times", c.name, allocs)
		}
	}
}

func TestAShortOperandPanics(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set) {
		x := numbers(1, 64)
		mustPanic(t, func() { s.Add(x, x, x[:63]) })
		mustPanic(t, func() { s.Dot(x, x[:48]) })
		mustPanic(t, func() { s.Widen(x, make([]uint16, 63), Float16) })
	})
}

func mustPanic(t *testing.T, f func()) {
	t.Helper()
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	f()
}

func BenchmarkKernels(b *testing.B) {
	const n = 4096
	inputs := newOperands(numbers, n)
	for _, x := range inputs[2:] { // some are squares
		for i := range x {
			x[i] = float32(math.Abs(float64(x[i])))
		}
	}
	for _, s := range Available() {
		for _, c := range slices.Concat(elementwise, rowwise) {
			b.Run(s.String()+"/"+c.name, func(b *testing.B) {
				x := inputs.clone()
				for b.Loop() {
					c.run(s, x, 0)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/element")
			})
		}
	}
}

func TestDivBytesDividesEveryByte(t *testing.T) {
	pixels, want := make([]byte, 256+group-1), make([]float32, 256+group-1)
	for i := range pixels {
		pixels[i], want[i] = byte(i), float32(float64(byte(i))/255)
	}
	eachSet(t, func(t *testing.T, s Set) {
		got := make([]float32, len(pixels))
		s.DivBytes(got, pixels, 255)
		sameBits(t, "the quotients", got, want)
	})
}

func TestGELUWithSlopeHasTheBitsOfTheTwoApart(t *testing.T) {
	const n = 6*group + 2*group + group + 5
	eachSet(t, func(t *testing.T, s Set) {
		for _, x := range [][]float32{numbers(1, n), oddNumbers(1, n)} {
			dy, y, dx, gotY := numbers(2, n), make([]float32, n), make([]float32, n), make([]float32, n)
			Go.GELU(y, x)
			Go.GELUGrad(dx, dy, x)
			s.GELUWithSlope(x, gotY, x)
			s.Mul(x, dy, x)
			sameBits(t, "y", gotY, y)
			sameBits(t, "dx", x, dx)
		}
	})
}
