package kernel

import (
	"slices"
	"testing"
)

func TestRowsTakenTogetherHaveTheBitsOfEachAlone(t *testing.T) {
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
