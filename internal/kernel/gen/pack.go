package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A pack routine copies rows of B into panels as wide as a full tile, and returns
// zero if all that it copied is finite. src's stride is between its rows, or, for
// packTransposed, between its columns.
const packSignature = "(dst, src *float32, dstPanel, stride, rows, panels int) uint32"

func (u *unit) pack() {
	u.begin("pack", packSignature)
	dst, src, dstPanel, srcRow := u.arg("dst"), u.arg("src"), u.stride("dstPanel"), u.stride("stride")
	width, w := 4*u.lanes*u.tileVectors, u.finiteCheck(u.vector)
	u.repeat("row", u.arg("rows"), 1, func() {
		to, from := u.clone(dst), u.clone(src)
		u.repeat("panel", u.arg("panels"), 1, func() {
			for offset := 0; offset < width; offset += 4 * u.lanes {
				if offset%64 == 0 {
					u.PREFETCHT0(indexed(from, srcRow, 4).Offset(offset))
				}
				r := u.vector()
				u.VMOVUPS(at(from, offset), r)
				u.VMOVUPS(r, at(to, offset))
				w.note(r)
			}
			u.ADDQ(operand.U32(width), from)
			u.ADDQ(dstPanel, to)
		})
		u.ADDQ(operand.U32(width), dst)
		u.ADDQ(srcRow, src)
	})
	w.end()
}

// packTransposed needs a multiple of four rows. It is bound by memory, so every set works in 256 bits.
func (u *unit) packTransposed() {
	u.begin("packTransposed", packSignature)
	dst, src, stride := u.arg("dst"), u.arg("src"), u.stride("stride")
	width, w := 4*u.lanes*u.tileVectors, u.finiteCheck(u.YMM)
	u.repeat("panel", u.arg("panels"), 1, func() {
		column := u.GP64()
		u.XORQ(column, column)
		u.Label("columns")
		from, to := u.eights(u.clone(src), stride), u.clone(dst)
		u.ADDQ(column, to)
		u.transposeRows(from, u.arg("rows"), func(columns [4]reg.VecVirtual) {
			for i, r := range columns {
				u.VMOVUPS(r, at(to, i*width))
				w.note(r)
			}
			u.ADDQ(operand.U32(4*width), to)
		})
		u.LEAQ(indexed(src, stride, 8), src)
		u.ADDQ(operand.U8(32), column)
		u.CMPQ(column, operand.U32(width))
		u.JL(operand.LabelRef("columns"))
		u.ADDQ(u.stride("dstPanel"), dst)
	})
	w.end()
}

// copyRows copies rows of n elements, a multiple of a group. They lie too far apart for the CPU to foresee.
func (u *unit) copyRows() {
	u.begin("copyRows", "(dst, src *float32, dstRow, srcRow, rows, n int)")
	dst, src, dstRow, srcRow := u.arg("dst"), u.arg("src"), u.stride("dstRow"), u.stride("srcRow")
	u.repeat("row", u.arg("rows"), 1, func() {
		to, from := u.clone(dst), u.clone(src)
		u.repeat("group", u.arg("n"), group, func() {
			u.PREFETCHT0(indexed(from, srcRow, 8))
			for offset := 0; offset < 4*group; offset += 4 * u.lanes {
				r := u.vector()
				u.VMOVUPS(at(from, offset), r)
				u.VMOVUPS(r, at(to, offset))
			}
			u.ADDQ(operand.U8(4*group), from)
			u.ADDQ(operand.U8(4*group), to)
		})
		u.ADDQ(dstRow, dst)
		u.ADDQ(srcRow, src)
	})
	u.end()
}

// transpose copies eight rows of src into eight columns of dst. n, the length of
// those rows, is a multiple of four.
func (u *unit) transpose() {
	u.begin("transpose", "(dst, src *float32, dstRow, srcRow, n int)")
	dstRow := u.stride("dstRow")
	to := u.threes(u.arg("dst"), dstRow)
	u.transposeRows(u.eights(u.arg("src"), u.stride("srcRow")), u.arg("n"), func(columns [4]reg.VecVirtual) {
		for i, r := range columns {
			u.VMOVUPS(r, to.row(i))
		}
		for _, base := range to.base {
			u.LEAQ(indexed(base, dstRow, 4), base)
		}
	})
	u.end()
}

// eights addresses eight rows from two pointers, four rows apart.
type eights struct {
	base           [2]reg.Register
	stride, triple reg.Register
}

func (u *unit) eights(first, stride reg.Register) eights {
	fifth, triple := u.GP64(), u.GP64()
	u.LEAQ(indexed(first, stride, 4), fifth)
	u.LEAQ(indexed(stride, stride, 2), triple)
	return eights{[2]reg.Register{first, fifth}, stride, triple}
}

func (e eights) row(i int) operand.Mem {
	base := e.base[i/4]
	return [...]operand.Mem{at(base, 0), indexed(base, e.stride, 1), indexed(base, e.stride, 2), indexed(base, e.triple, 1)}[i%4]
}

// transposeRows hands store the first n columns of eight rows, four at a time, and asks for the next eight rows.
func (u *unit) transposeRows(from eights, n reg.Register, store func([4]reg.VecVirtual)) {
	u.Label("line")
	ahead := u.GP64()
	u.LEAQ(indexed(from.base[0], from.stride, 8), ahead)
	for i := range 8 {
		u.PREFETCHT0(eights{[2]reg.Register{ahead}, from.stride, from.triple}.row(i % 4))
		if i == 3 {
			u.LEAQ(indexed(ahead, from.stride, 4), ahead)
		}
	}
	for offset := 0; offset < 64; offset += 16 {
		store(u.transposeBlock(from, offset))
		u.SUBQ(operand.U8(4), n)
		u.JLE(operand.LabelRef("transposed"))
	}
	u.ADDQ(operand.U8(64), from.base[0])
	u.ADDQ(operand.U8(64), from.base[1])
	u.JMP(operand.LabelRef("line"))
	u.Label("transposed")
}

// transposeBlock returns four columns of eight rows.
func (u *unit) transposeBlock(from eights, offset int) (columns [4]reg.VecVirtual) {
	var r [4]reg.VecVirtual // each half of these holds a 4×4 block
	for i := range r {
		r[i] = u.YMM()
		u.VBROADCASTF128(from.row(i).Offset(offset), r[i])
		u.VINSERTF128(operand.U8(1), from.row(4+i).Offset(offset), r[i], r[i])
	}
	for half, interleave := range []func(...operand.Op){u.VUNPCKLPS, u.VUNPCKHPS} {
		x, y := u.YMM(), u.YMM()
		interleave(r[1], r[0], x)
		interleave(r[3], r[2], y)
		for i, join := range []func(...operand.Op){u.VUNPCKLPD, u.VUNPCKHPD} {
			columns[2*half+i] = u.YMM()
			join(y, x, columns[2*half+i])
		}
	}
	return columns
}

// A finiteCheck notes whether a routine has seen a NaN or an infinity. Only for those is x - x not 0.
type finiteCheck struct {
	*unit
	register func() reg.VecVirtual
	seen     reg.VecVirtual
}

func (u *unit) finiteCheck(register func() reg.VecVirtual) finiteCheck {
	w := finiteCheck{u, register, register()}
	u.VXORPS(w.seen, w.seen, w.seen)
	return w
}

func (w finiteCheck) note(x reg.VecVirtual) {
	difference := w.register()
	w.VSUBPS(x, x, difference)
	w.VORPS(difference, w.seen, w.seen)
}

// end returns from the routine, with a bit set for each lane that was not finite.
func (w finiteCheck) end() {
	if w.seen.Size() == 64 {
		high := w.YMM()
		w.VEXTRACTF32X8(operand.U8(1), w.seen, high)
		w.VORPS(high, w.seen.AsY(), w.seen.AsY())
	}
	lanes := w.GP32()
	w.VCMPPS(operand.U8(unordered), w.seen.AsY(), w.seen.AsY(), w.seen.AsY())
	w.VMOVMSKPS(w.seen.AsY(), lanes)
	w.Store(lanes, w.ReturnIndex(0))
	w.unit.end()
}
