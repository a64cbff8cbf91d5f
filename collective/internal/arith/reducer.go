package arith

import (
	"math/bits"

	"github.com/polaunch/polaunch/internal/cast"
	"github.com/polaunch/polaunch/internal/kernel"
)

// The bitwise ops, which only integers have, follow the kernels' own.
const (
	OpAnd = kernel.OpMax + 1 + iota
	OpOr
	OpXor
)

// A Job describes one reduction.
type Job struct {
	Op       kernel.Op
	Divisor  int  // applied before any rounding; 1 for none
	From, To Type // equal, or a half type and float32
}

// A Reducer runs jobs for one goroutine at a time. Once warm it allocates nothing.
type Reducer struct {
	Kernels kernel.Set

	dsts, srcs [][]float32
	scratch    []byte
}

// block elements are reduced at a time, so that partial results stay in cache.
const block = 512

// Reduce combines srcs in canonical order and writes the result to every dst.
// A destination may also be a source.
func (r *Reducer) Reduce(j Job, dsts, srcs [][]byte) {
	switch {
	case j.Op >= OpAnd:
		r.reduceBits(j.Op, dsts, srcs)
	case j.From == Float32 && j.To == Float32:
		r.dsts, r.srcs = floats(r.dsts[:0], dsts), floats(r.srcs[:0], srcs)
		r.Kernels.Tree(j.Op, r.dsts, r.srcs, float32(j.Divisor))
	case j.From.Wide() == Float32:
		r.reduceHalves(j, dsts, srcs)
	case j.From == Float64:
		reducePlain[float64](r, j, dsts, srcs)
	case j.From == Int32:
		reducePlain[int32](r, j, dsts, srcs)
	case j.From == Int64:
		reducePlain[int64](r, j, dsts, srcs)
	case j.From == Int8:
		reducePlain[int8](r, j, dsts, srcs)
	case j.From == Int16:
		reducePlain[int16](r, j, dsts, srcs)
	default:
		reducePlain[byte](r, j, dsts, srcs)
	}
}

func floats(list [][]float32, buffers [][]byte) [][]float32 {
	for _, b := range buffers {
		list = append(list, cast.Slice[float32](b))
	}
	return list
}

func (r *Reducer) reserve(bytes int) []byte {
	if len(r.scratch) < bytes {
		r.scratch = make([]byte, bytes)
	}
	return r.scratch
}

func (t Type) half() kernel.Half {
	if t == Float16 {
		return kernel.Float16
	}
	return kernel.BFloat16
}

func (r *Reducer) reduceHalves(j Job, dsts, srcs [][]byte) {
	scratch := cast.Slice[float32](r.reserve((len(srcs) + 1) * block * Float32.Size()))
	n := len(dsts[0]) / j.To.Size()
	for lo := 0; lo < n; lo += block {
		hi := min(lo+block, n)
		r.srcs = r.srcs[:0]
		for i, src := range srcs {
			if j.From == Float32 {
				r.srcs = append(r.srcs, cast.Slice[float32](src)[lo:hi])
				continue
			}
			r.srcs = append(r.srcs, scratch[(i+1)*block:][:hi-lo])
			r.Kernels.Widen(r.srcs[i], cast.Slice[uint16](src)[lo:hi], j.From.half())
		}
		r.dsts = append(r.dsts[:0], scratch[:hi-lo])
		r.Kernels.Tree(j.Op, r.dsts, r.srcs, float32(j.Divisor))
		for _, dst := range dsts {
			if j.To == Float32 {
				copy(cast.Slice[float32](dst)[lo:hi], r.dsts[0])
			} else {
				r.Kernels.Narrow(cast.Slice[uint16](dst)[lo:hi], r.dsts[0], kernel.Rounding{Format: j.To.half()})
			}
		}
	}
}

// reduceBits needs neither the element type nor an order.
func (r *Reducer) reduceBits(op kernel.Op, dsts, srcs [][]byte) {
	for lo := 0; lo < len(dsts[0]); lo += block {
		result := r.reserve(block)[:block]
		result = result[:copy(result, srcs[0][lo:])]
		for _, src := range srcs[1:] {
			for i, x := range src[lo:][:len(result)] {
				switch op {
				case OpAnd:
					result[i] &= x
				case OpOr:
					result[i] |= x
				default:
					result[i] ^= x
				}
			}
		}
		for _, dst := range dsts {
			copy(dst[lo:], result)
		}
	}
}

type plain interface {
	float64 | int8 | int16 | int32 | int64 | byte
}

func reducePlain[T plain](r *Reducer, j Job, dsts, srcs [][]byte) {
	scratch := cast.Slice[T](r.reserve((bits.Len(uint(len(srcs))) + 2) * block * j.From.Size()))
	n := len(dsts[0]) / j.To.Size()
	for lo := 0; lo < n; lo += block {
		result := subtree(j.Op, scratch, srcs, lo, min(lo+block, n))
		if j.Divisor != 1 {
			result = divide(scratch[:len(result)], result, j)
		}
		for _, dst := range dsts {
			copy(cast.Slice[T](dst)[lo:], result)
		}
	}
}

// subtree returns the reduction of srcs over [lo, hi): either a source itself,
// or the first block of scratch.
func subtree[T plain](op kernel.Op, scratch []T, srcs [][]byte, lo, hi int) []T {
	if len(srcs) == 1 {
		return cast.Slice[T](srcs[0])[lo:hi]
	}
	half := 1 << (bits.Len(uint(len(srcs)-1)) - 1)
	left := subtree(op, scratch, srcs[:half], lo, hi)
	right := subtree(op, scratch[block:], srcs[half:], lo, hi)[:len(left)]
	dst := scratch[:len(left)]
	switch op {
	case kernel.OpSum:
		for i, x := range left {
			dst[i] = x + right[i]
		}
	case kernel.OpProduct:
		for i, x := range left {
			dst[i] = x * right[i]
		}
	case kernel.OpMin:
		for i, x := range left {
			dst[i] = min(x, right[i])
		}
	case kernel.OpMax:
		for i, x := range left {
			dst[i] = max(x, right[i])
		}
	}
	return dst
}

func divide[T plain](dst, src []T, j Job) []T {
	for i, x := range src {
		if j.From.Size() <= 2 { // the divisor may not fit the type
			dst[i] = T(int(x) / j.Divisor)
		} else {
			dst[i] = x / T(j.Divisor)
		}
	}
	return dst
}
