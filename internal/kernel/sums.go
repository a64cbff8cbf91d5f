package kernel

import "math"

const (
	// group is the number of elements that a vector routine takes at a time.
	group = 16

	// longestCall is the most elements that one call of assembly takes: some
	// tens of microseconds, during which the goroutine cannot be preempted.
	longestCall = 1 << 14
)

// middle returns where a run of more than longestCall elements is cut in two.
func middle(n int) int { return n / 2 &^ (group - 1) }

// SquaresBlock is the number of elements behind each sum of [Set.BlockSquares].
const SquaresBlock = 256

// fold adds term(0), ..., term(n-1) in the order that all of this package's
// vector sums share. Over the whole groups, term i goes to running sum i mod 16,
// and the upper half of those sums is added to the lower until one is left.
// Runs longer than longestCall are halved first. The terms after the last whole
// group are then added one by one.
//
// When a vector routine has done the whole groups, done is their length and
// sum their sum.
func fold(done int, sum float32, n int, term func(i int) float32) float32 {
	if done == 0 && n >= group {
		done, sum = n&^(group-1), foldGroups(0, n&^(group-1), term)
	}
	for i := done; i < n; i++ {
		sum += float32(term(i))
	}
	return sum
}

func foldGroups(first, n int, term func(i int) float32) float32 {
	if n > longestCall {
		mid := middle(n)
		return foldGroups(first, mid, term) + foldGroups(first+mid, n-mid, term)
	}
	var lanes [group]float32
	for i := range n {
		lanes[i%group] += float32(term(first + i))
	}
	for half := group / 2; half > 0; half /= 2 {
		for i := range half {
			lanes[i] += lanes[i+half]
		}
	}
	return lanes[0]
}

// Sum returns Σx. Its order depends on len(x) alone.
func (s Set) Sum(x []float32) float32 {
	done, sum := vecSum(s, x)
	return fold(done, sum, len(x), func(i int) float32 { return x[i] })
}

// Dot returns Σab, in the order of [Set.Sum].
func (s Set) Dot(a, b []float32) float32 {
	done, sum := vecDot(s, a, b)
	return fold(done, sum, len(a), func(i int) float32 { return a[i] * b[i] })
}

// BlockSquares sets sums[i] to the sum of squares of x's i'th run of
// [SquaresBlock] elements. The last run may be short.
func (s Set) BlockSquares(sums, x []float32) {
	for i := 0; i < len(x); i += SquaresBlock {
		block := x[i:min(i+SquaresBlock, len(x))]
		sums[i/SquaresBlock] = s.Dot(block, block)
	}
}

// Greatest returns the largest element that is not a NaN, or -Inf.
func (s Set) Greatest(x []float32) float32 {
	done, top := vecGreatest(s, x)
	if done == 0 {
		top = float32(math.Inf(-1))
	}
	for _, v := range x[done:] {
		if v > top {
			top = v
		}
	}
	return top + 0 // either zero may have won: make it +0
}

// MaxAbs returns the largest magnitude in x, or a NaN if x holds one. One call
// therefore finds NaNs, infinities and saturated values.
func (s Set) MaxAbs(x []float32) float32 {
	done, top := vecMaxAbs(s, x)
	// Magnitudes are ordered as their bits are, with NaNs on top.
	bits := math.Float32bits(top)
	for _, v := range x[done:] {
		bits = max(bits, math.Float32bits(abs(v)))
	}
	return math.Float32frombits(bits)
}

// Finite reports whether x is free of NaNs and infinities.
func (s Set) Finite(x []float32) bool { return s.MaxAbs(x) <= math.MaxFloat32 }
