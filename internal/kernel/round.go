package kernel

import (
	"math"

	"github.com/polaunch/polaunch/internal/random"
)

// Overflow says what becomes of a value that rounds to more than the format's
// largest finite one, or is infinite already.
type Overflow uint8

// The overflow modes. All but ToNaN keep the sign.
const (
	ToInf Overflow = iota // as in IEEE 754
	Saturate
	ToNaN
)

// A Rounding says how float32 values become half values. With only Format set,
// it is IEEE 754's rounding to the nearest value, ties to even.
type Rounding struct {
	Format   Half
	Overflow Overflow

	// Stochastic picks the upper neighbour of x with probability
	// (x-lo)/(hi-lo). A call's first element is element First of Stream.
	Stochastic bool
	Stream     random.Stream
	First      uint64
}

// OnDevice returns the device's rounding to the nearest value. A float16 overflow
// saturates, or gives NaN; bfloat16 has float32's range, and overflows as that does.
func (h Half) OnDevice(nanOnOverflow bool) Rounding {
	switch {
	case h != Float16:
		return Rounding{Format: h}
	case nanOnOverflow:
		return Rounding{Format: h, Overflow: ToNaN}
	}
	return Rounding{Format: h, Overflow: Saturate}
}

// From returns the rounding for the part of a slice that starts at offset.
func (r Rounding) From(offset int) Rounding {
	r.First += uint64(offset)
	return r
}

// Round sets dst to src rounded to a half format, still as float32, and reports
// whether any element overflowed. A NaN stays one, and is no overflow.
func (s Set) Round(dst, src []float32, r Rounding) (overflow bool) {
	if !r.Stochastic {
		return s.roundNearest(dst, src, r) > r.Format.Max()
	}
	var noise [noiseBlock]float32
	var top float32
	for lo := 0; lo < len(dst); lo += noiseBlock {
		n := min(noiseBlock, len(dst)-lo)
		s.noise(noise[:n], r.Stream, r.First+uint64(lo))
		top = max(top, s.roundStochastic(dst[lo:lo+n], src[lo:], noise[:], r))
	}
	return top > r.Format.Max()
}

// roundNearest and roundStochastic return the largest rounded magnitude before
// overflows were replaced.
func (s Set) roundNearest(dst, src []float32, r Rounding) float32 {
	b := r.bounds()
	var done int
	if r.Format == Float16 {
		done, b.top = vecNearestFloat16(s, dst, src, b.limit, b.beyond)
	} else {
		done, b.top = vecNearestBFloat16(s, dst, src, b.limit, b.beyond)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = b.finish(nearest(abs(src[i]), r.Format), src[i])
	}
	return b.top
}

func (s Set) roundStochastic(dst, src, noise []float32, r Rounding) float32 {
	b := r.bounds()
	var done int
	if r.Format == Float16 {
		done, b.top = vecStochasticFloat16(s, dst, src, noise, b.limit, b.beyond)
	} else {
		done, b.top = vecStochasticBFloat16(s, dst, src, noise, b.limit, b.beyond)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = b.finish(stochastic(abs(src[i]), noise[i], r.Format), src[i])
	}
	return b.top
}

// bounds applies an overflow mode, and tracks the largest magnitude it has seen.
type bounds struct{ limit, beyond, top float32 }

func (r Rounding) bounds() bounds {
	b := bounds{limit: r.Format.Max(), beyond: r.Format.Max()}
	switch r.Overflow {
	case ToInf:
		b.beyond = float32(math.Inf(1))
	case ToNaN:
		b.beyond = float32(math.NaN())
	case Saturate:
	}
	return b
}

// finish returns the result for x, given its rounded magnitude.
func (b *bounds) finish(magnitude, x float32) float32 {
	if math.IsNaN(float64(x)) {
		return float32(math.NaN())
	}
	b.top = max(b.top, magnitude)
	if magnitude > b.limit {
		magnitude = b.beyond
	}
	return withSign(magnitude, x)
}

func nearest(magnitude float32, h Half) float32 {
	if h == BFloat16 {
		bits := math.Float32bits(magnitude)
		return math.Float32frombits((bits + 0x7fff + bits>>16&1) &^ 0xffff)
	}
	steps, spacing := float16Steps(magnitude)
	return float32(math.RoundToEven(float64(steps))) * spacing
}

// stochastic rounds a magnitude up when noise, from [0, 1), falls in a share
// of that range equal to the fraction that rounding down would drop.
func stochastic(magnitude, noise float32, h Half) float32 {
	if h == BFloat16 {
		return math.Float32frombits((math.Float32bits(magnitude) + uint32(noise*0x1p16)) &^ 0xffff)
	}
	steps, spacing := float16Steps(magnitude)
	whole := float32(math.Floor(float64(steps)))
	if noise < steps-whole {
		whole++
	}
	return whole * spacing
}

// float16Steps returns the spacing of float16 values around a magnitude, and
// the magnitude in units of it. Both are exact.
func float16Steps(magnitude float32) (steps, spacing float32) {
	magnitude = min(magnitude, 0x1p17) // far enough to overflow
	binade := math.Float32frombits(math.Float32bits(magnitude) & 0x7f800000)
	spacing = max(binade, 0x1p-14) * 0x1p-10
	return magnitude / spacing, spacing
}
