package kernel

import (
	"math"
	"slices"
	"testing"

	"github.com/x448/float16"
)

func everyHalf() []uint16 {
	all := make([]uint16, 1<<16)
	for i := range all {
		all[i] = uint16(i)
	}
	return all
}

func widened(s Set, halves []uint16, h Half) []float32 {
	x := make([]float32, len(halves))
	s.Widen(x, halves, h)
	return x
}

func TestEveryHalfSurvivesARoundTrip(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set) {
		for _, h := range []Half{Float16, BFloat16} {
			wide := widened(s, everyHalf(), h)
			sameBits(t, "Widen", wide, widened(Go, everyHalf(), h))
			for _, stochastic := range []bool{false, true} {
				back := make([]uint16, len(wide))
				s.Narrow(back, wide, Rounding{Format: h, Stochastic: stochastic, Stream: 5})
				sameBits(t, "Narrow", widened(Go, back, h), wide)
			}
		}
	})
}

func TestNearestAtEveryTie(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set) {
		for _, h := range []Half{Float16, BFloat16} {
			values := widened(s, everyHalf(), h)
			var x, want []float32
			for i := 0; values[i] < h.Max(); i++ {
				lo, hi := values[i], values[i+1]
				tie := lo + (hi-lo)/2
				x = append(x, math.Nextafter32(tie, 0), -tie, math.Nextafter32(tie, inf))
				want = append(want, lo, -values[i+i%2], hi)
			}
			if s.Round(x, x, Rounding{Format: h}) {
				t.Error("overflow")
			}
			sameBits(t, h, x, want)
		}
	})
}

func TestNarrowAgreesWithTheFloat16Library(t *testing.T) {
	x := oddNumbers(1, 5003)
	want := make([]uint16, len(x))
	for i, v := range x {
		want[i] = float16.Fromfloat32(v).Bits()
	}
	eachSet(t, func(t *testing.T, s Set) {
		got := make([]uint16, len(x))
		s.Narrow(got, x, Rounding{Format: Float16})
		sameBits(t, "Narrow", widened(Go, got, Float16), widened(Go, want, Float16))
	})
}

func TestOverflowModes(t *testing.T) {
	cases := []struct {
		r        Rounding
		x, want  float32
		overflow bool
	}{
		{Rounding{Format: Float16}, 65519, 65504, false},
		{Rounding{Format: Float16}, 65520, inf, true},
		{Rounding{Format: Float16, Overflow: Saturate}, -1e9, -65504, true},
		{Rounding{Format: Float16, Overflow: Saturate}, inf, 65504, true},
		{Rounding{Format: Float16, Overflow: Saturate}, nan, nan, false},
		{Rounding{Format: Float16, Overflow: ToNaN}, 7e4, nan, true},
		{Rounding{Format: Float16, Overflow: Saturate, Stochastic: true}, 7e4, 65504, true},
		{Rounding{Format: BFloat16}, -math.MaxFloat32, -inf, true},
		{Rounding{Format: BFloat16, Overflow: Saturate}, math.MaxFloat32, BFloat16.Max(), true},
	}
	eachSet(t, func(t *testing.T, s Set) {
		for _, c := range cases {
			for _, at := range []int{3, noiseBlock + 2} { // in a vector, and in the tail of a later block
				x, halves := make([]float32, noiseBlock+5), make([]uint16, noiseBlock+5)
				x[at] = c.x
				if overflow := s.Narrow(halves, x, c.r); overflow != c.overflow {
					t.Errorf("%+v: overflow is %t", c, overflow)
				}
				sameBits(t, c, widened(s, halves, c.r.Format)[at:], []float32{c.want})
			}
		}
	})
}

func TestStochasticRoundingIsUnbiased(t *testing.T) {
	const n = 1 << 15
	cases := []struct {
		h             Half
		lo, hi, share float32
	}{
		{Float16, 1, 1 + 0x1p-10, 0.25},
		{Float16, -2046, -2047, 0.875},
		{Float16, 1, 1 + 0x1p-10, 0x1p-7},
		{Float16, 0, 0x1p-24, 0.3},
		{Float16, 0x5p-24, 0x6p-24, 0.6},
		{BFloat16, 1, 1 + 0x1p-7, 0.25},
		{BFloat16, -255, -256, 0.99},
	}
	eachSet(t, func(t *testing.T, s Set) {
		for _, c := range cases {
			x := slices.Repeat([]float32{c.lo + c.share*(c.hi-c.lo)}, n)
			s.Round(x, x, Rounding{Format: c.h, Stochastic: true, Stream: 11})
			var ups float32
			for _, v := range x {
				if v == c.hi {
					ups++
				} else if v != c.lo {
					t.Fatalf("%+v: %g is no neighbour", c, v)
				}
			}
			p := float64(c.share)
			within(t, c, ups/n, p, 4*math.Sqrt(p*(1-p)/n), 0)
		}
	})
}

func TestDropout(t *testing.T) {
	const n, rate = 1 << 15, 0.25
	eachSet(t, func(t *testing.T, s Set) {
		ones := slices.Repeat([]float32{1}, n)
		a, b := make([]float32, n), make([]float32, n)
		s.Dropout(a, ones, rate, 1, 0)
		s.Dropout(b, ones, rate, 2, 0)
		within(t, "kept value", s.Greatest(a), 1/(1-rate), 0, 1e-7)
		within(t, "mean", s.Sum(a)/n, 1, 0.015, 0)
		// Independent masks have products that average to 1 as well.
		within(t, "across streams", s.Dot(a, b)/n, 1, 0.02, 0)
		for _, lag := range []int{1, 2, 16, 256, 4096} {
			within(t, lag, s.Dot(a[lag:], a)/float32(n-lag), 1, 0.03, 0)
		}
		s.Dropout(a, ones, 1, 1, 0)
		sameBits(t, "rate 1", a, make([]float32, n))
		s.Dropout(a, ones, 0, 1, 0)
		sameBits(t, "rate 0", a, ones)
	})
}
