package random

import (
	"hash/fnv"
	"math"
	"math/bits"
)

// A Purpose keeps apart streams that share a seed, a step and a tensor.
type Purpose uint64

// The values decide users' results, so new ones go at the end.
const (
	Init Purpose = iota + 1
	Shuffle
	Dropout
	RoundWeights
	RoundActivations
	RoundState
	Embedding
	Synthetic
)

// A Stream maps each index to a random number. Its methods are views of the
// same bits, so use only one of them for a given index.
type Stream uint64

// New returns the stream for one use of randomness.
func New(seed uint64, purpose Purpose, step, tensor uint64) Stream {
	return Stream(0).Sub(seed).Sub(uint64(purpose)).Sub(step).Sub(tensor)
}

// ID numbers a tensor by its name, so that its stream does not depend on what else a model holds.
func ID(name string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return h.Sum64()
}

// Sub returns an independent stream for each id, such as a sample's position
// in the global batch or an embedding's key.
func (s Stream) Sub(id uint64) Stream {
	return Stream(mix64(s.Uint64(id)))
}

// Uint64 returns the 64 bits at index i.
func (s Stream) Uint64(i uint64) uint64 {
	const golden = 0x9e3779b97f4a7c15
	return mix64(mix64((i+1)*golden) ^ uint64(s))
}

// Below returns the number in [0, n) at index i, with a bias under n/2^64.
func (s Stream) Below(i, n uint64) uint64 {
	hi, _ := bits.Mul64(s.Uint64(i), n)
	return hi
}

// Uniform returns the multiple of 2^-24 in [0, 1) at index i.
func (s Stream) Uniform(i uint64) float32 {
	return float32(s.Uint64(i)>>40) * 0x1p-24
}

// Normal returns the standard normal number at index i. Inverting the
// distribution needs a logarithm only in the tails, so it is faster than
// Box and Muller's method.
func (s Stream) Normal(i uint64) float32 {
	odd := int64(s.Uint64(i))>>11 | 1 // symmetric about zero, and short of both ends
	return float32(math.Sqrt2 * math.Erfinv(float64(odd)*0x1p-52))
}

// FillUniform sets dst to the elements from index first on, spread over [lo, hi].
func (s Stream) FillUniform(dst []float32, first uint64, lo, hi float32) {
	for i := range dst {
		dst[i] = lo + float32((hi-lo)*s.Uniform(first+uint64(i)))
	}
}

// FillNormal sets dst to the normal elements from index first on.
func (s Stream) FillNormal(dst []float32, first uint64, mean, deviation float32) {
	for i := range dst {
		dst[i] = mean + float32(deviation*s.Normal(first+uint64(i)))
	}
}

// mix64 is the bijection that finishes SplitMix64.
func mix64(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
