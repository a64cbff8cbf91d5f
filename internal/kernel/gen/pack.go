package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// pack deals each row of src out to panels as wide as a full tile.
func (u *unit) pack() {
	u.begin("pack", "(dst, src *float32, dstPanel, srcRow, rows, panels int)")
	dst, src, dstPanel, srcRow := u.arg("dst"), u.arg("src"), u.stride("dstPanel"), u.stride("srcRow")
	width := 4 * u.lanes * u.tileVectors
	u.repeat("row", u.arg("rows"), 1, func() {
		to, from := u.clone(dst), u.clone(src)
		u.repeat("panel", u.arg("panels"), 1, func() {
			for offset := 0; offset < width; offset += 4 * u.lanes {
				if offset%64 == 0 {
					u.PREFETCHT0(indexed(from, srcRow, 2).Offset(offset))
				}
				r := u.vector()
				u.VMOVUPS(at(from, offset), r)
				u.VMOVUPS(r, at(to, offset))
			}
			u.ADDQ(operand.U32(width), from)
			u.ADDQ(dstPanel, to)
		})
		u.ADDQ(operand.U32(width), dst)
		u.ADDQ(srcRow, src)
	})
	u.end()
}

// transpose turns eight rows of src into eight columns of dst. n, the length of
// those rows, is a multiple of four.
func (u *unit) transpose() {
	u.begin("transpose", "(dst, src *float32, dstRow, srcRow, n int)")
	srcRow, dstRow := u.stride("srcRow"), u.stride("dstRow")
	upper, lower, dst := u.arg("src"), u.GP64(), u.arg("dst")
	u.LEAQ(indexed(upper, srcRow, 4), lower)
	from, to := [2]threes{u.threes(upper, srcRow), u.threes(lower, srcRow)}, u.threes(dst, dstRow)
	u.repeat("columns", u.arg("n"), 4, func() {
		for i := range 8 { // the next call's rows
			row := u.GP64()
			u.LEAQ(from[i/4].row(i%4), row)
			u.PREFETCHT1(indexed(row, srcRow, 8))
		}
		// Each half of these registers holds a 4×4 block.
		var r [4]reg.VecVirtual
		for i := range r {
			r[i] = u.YMM()
			u.VMOVUPS(from[0].row(i), r[i].AsX())
			u.VINSERTF128(operand.U8(1), from[1].row(i), r[i], r[i])
		}
		for half, interleave := range []func(...operand.Op){u.VUNPCKLPS, u.VUNPCKHPS} {
			x, y := u.YMM(), u.YMM()
			interleave(r[1], r[0], x)
			interleave(r[3], r[2], y)
			for i, join := range []func(...operand.Op){u.VUNPCKLPD, u.VUNPCKHPD} {
				column := u.YMM()
				join(y, x, column)
				u.VMOVUPS(column, to.row(2*half+i))
			}
		}
		for i := range 2 {
			u.ADDQ(operand.U8(16), from[0].base[i])
			u.ADDQ(operand.U8(16), from[1].base[i])
			u.LEAQ(indexed(to.base[i], dstRow, 4), to.base[i])
		}
	})
	u.end()
}
