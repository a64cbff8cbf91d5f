package kernel

import (
	"slices"
	"testing"
)

func TestSoftmaxRowsTakenTogetherHaveTheBitsOfEachAlone(t *testing.T) {
	const scale, total, most = 0.3, 0.7, 3 * (longestCall + group)
	from, to := newFence(t, most), newFence(t, most)
	eachSet(t, func(t *testing.T, s Set) {
		for _, cols := range []int{1, 10, 15, 16, 17, 48, 112, 256, longestCall + group} {
			for _, rows := range []int{1, 3, mostRowsAtOnce, 70} {
				n := min(rows, most/cols) * cols
				for _, x := range [][]float32{numbers(1, n), oddNumbers(1, n)} {
					y, dy, dx := make([]float32, n), numbers(2, n), make([]float32, n)
					for at := 0; at < n; at += cols {
						row := y[at:][:cols]
						Go.Scale(row, row, total/Go.expSum(row, x[at:], scale, Go.Greatest(x[at:][:cols])*scale))
						Go.SoftmaxGrad(dx[at:][:cols], dy[at:], row, cols, scale)
					}
					got, shape := to.hold(slices.Clone(x)), []int{n / cols, cols}
					s.Softmax(got, from.hold(x), cols, scale, total)
					sameBits(t, shape, got, y)
					copy(got, x)
					s.Softmax(got, got, cols, scale, total)
					sameBits(t, shape, got, y)
					copy(got, dy)
					s.SoftmaxGrad(got, got, from.hold(y), cols, scale)
					sameBits(t, shape, got, dx)
				}
			}
		}
	})
}

// The Go set takes one row at a time.
func TestNormRowsTakenTogetherHaveTheBitsOfEachAlone(t *testing.T) {
	const most = 3 * (longestCall + group)
	var fences [7]fence
	for i := range fences {
		fences[i] = newFence(t, most)
	}
	results := func(s Set, fill func(uint64, int) []float32, rows, cols int) []float32 {
		operand := func(i, n int) []float32 { return fences[i].hold(fill(uint64(i), n)) }
		x, y, dx, stats := operand(0, rows*cols), operand(1, rows*cols), operand(2, rows*cols), operand(3, 2*rows)
		gain, bias, sum := operand(4, cols), operand(5, cols), operand(6, cols)
		s.LayerNorm(y, stats, x, gain, bias, 1e-5)
		s.NormGainGrad(bias, dx, x, stats)
		s.AddRows(sum, x)
		s.NormGrad(dx, dx, x, stats, gain, true)
		s.NormGrad(x, dx, y, stats, gain, false)
		return slices.Concat(x, y, dx, stats, bias, sum)
	}
	eachSet(t, func(t *testing.T, s Set) {
		for _, cols := range []int{1, 15, 16, 17, 112, 256, longestCall, longestCall + group} {
			for _, rows := range []int{1, 3, mostRowsAtOnce, 70} {
				for _, fill := range []func(uint64, int) []float32{numbers, oddNumbers} {
					rows := min(rows, most/cols)
					sameBits(t, []int{rows, cols}, results(s, fill, rows, cols), results(Go, fill, rows, cols))
				}
			}
		}
	})
}
