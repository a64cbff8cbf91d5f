package kernel

import "github.com/polaunch/polaunch/internal/random"

// noiseBlock elements of noise are made at a time, on the stack.
const noiseBlock = 512

// noise sets dst to a stream's elements from index first on, as multiples of
// 2^-24 in [0, 1). Vector units multiply 32-bit words best, so the stream gives
// a key for each 2^32 indexes, and a 32-bit hash does the rest.
func (s Set) noise(dst []float32, stream random.Stream, first uint64) {
	for len(dst) > 0 {
		part := dst[:min(uint64(len(dst)), longestCall, 1<<32-first%(1<<32))]
		key := stream.Uint64(first >> 32)
		start, mask := uint32(first)+uint32(key), uint32(key>>32)
		for i := vecNoise(s, part, start, mask); i < len(part); i++ {
			part[i] = float32(mix32(mix32(start+uint32(i))^mask)>>8) * 0x1p-24
		}
		dst, first = dst[len(part):], first+uint64(len(part))
	}
}

// mix32 is the bijection lowbias32, found by Chris Wellons's hash prospector.
func mix32(x uint32) uint32 {
	x = (x ^ x>>16) * 0x7feb352d
	x = (x ^ x>>15) * 0x846ca68b
	return x ^ x>>16
}

// Dropout sets each y to 0 with probability rate, and else to x/(1 - rate).
// y[0] is element first of the stream. The same call on a gradient is the
// backward pass.
func (s Set) Dropout(y, x []float32, rate float32, stream random.Stream, first uint64) {
	var noise [noiseBlock]float32
	scale := 1 / (1 - rate)
	for lo := 0; lo < len(y); lo += noiseBlock {
		y, x := y[lo:min(lo+noiseBlock, len(y))], x[lo:]
		s.noise(noise[:len(y)], stream, first+uint64(lo))
		for i := vecDropout(s, y, x, noise[:], rate, scale); i < len(y); i++ {
			if noise[i] < rate {
				y[i] = 0
			} else {
				y[i] = x[i] * scale
			}
		}
	}
}
