package kernel

import (
	"math"

	"github.com/x448/float16"
)

// A Half is a 16-bit floating-point format. Its values are stored as uint16.
type Half uint8

// The half formats.
const (
	Float16  Half = iota + 1 // IEEE 754 binary16
	BFloat16                 // the upper half of a float32
)

// Max returns the format's largest finite value.
func (h Half) Max() float32 {
	if h == Float16 {
		return 65504
	}
	return 0x1.fep127
}

// Widen converts src to float32, which is exact.
func (s Set) Widen(dst []float32, src []uint16, h Half) {
	if h == Float16 {
		for i := vecWidenFloat16(s, dst, src); i < len(dst); i++ {
			dst[i] = float16.Frombits(src[i]).Float32()
		}
		return
	}
	for i := vecWidenBFloat16(s, dst, src); i < len(dst); i++ {
		dst[i] = math.Float32frombits(uint32(src[i]) << 16)
	}
}

// Narrow is [Set.Round] with the result stored in 16 bits.
func (s Set) Narrow(dst []uint16, src []float32, r Rounding) (overflow bool) {
	var rounded [noiseBlock]float32
	for lo := 0; lo < len(dst); lo += noiseBlock {
		n := min(noiseBlock, len(dst)-lo)
		if s.Round(rounded[:n], src[lo:], r.From(lo)) {
			overflow = true
		}
		s.pack(dst[lo:lo+n], rounded[:], r.Format)
	}
	return overflow
}

// pack stores values that the format holds exactly.
func (s Set) pack(dst []uint16, src []float32, h Half) {
	if h == Float16 {
		for i := vecPackFloat16(s, dst, src); i < len(dst); i++ {
			dst[i] = float16.Fromfloat32(src[i]).Bits()
		}
		return
	}
	for i := vecPackBFloat16(s, dst, src); i < len(dst); i++ {
		dst[i] = uint16(math.Float32bits(src[i]) >> 16)
	}
}
