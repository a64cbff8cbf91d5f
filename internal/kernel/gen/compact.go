package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const aAhead = 4 // how many rows early the elements of A are asked for

// compact lists the nonzeros among the first cols elements of each row of a, and marks them in
// the row's mask. cols is a multiple of the lanes, and each row's list starts on a multiple of four.
// orders has, for each byte, the indexes of its set bits.
func (u *unit) compact() {
	u.begin("compact", "(terms *float32, masks *uint64, a *float32, orders *[256][8]uint8, aRow, rows, cols int)")
	list, masks, orders := u.arg("terms"), u.arg("masks"), u.arg("orders")
	a, aRow, zero := u.arg("a"), u.stride("aRow"), u.zeroed()
	u.repeat("row", u.arg("rows"), 1, func() {
		to, from := u.clone(masks), u.clone(a)
		u.MOVQ(operand.U32(0), at(masks, 0))
		u.repeat("vector", u.arg("cols"), u.lanes, func() {
			x := u.vector()
			u.PREFETCHT0(indexed(from, aRow, aAhead))
			u.VMOVUPS(at(from, 0), x)
			marks := u.compress(x, zero, orders, at(to, 0))
			u.VMOVUPS(x, at(list, 0))
			u.POPCNTL(marks.As32(), marks.As32())
			u.LEAQ(indexed(list, marks, 4), list)
			u.ADDQ(operand.U8(4*u.lanes), from)
			u.ADDQ(operand.U8(u.lanes/8), to)
		})
		u.ADDQ(operand.U8(15), list)
		u.ANDQ(operand.I8(-16), list)
		u.ADDQ(aRow, a)
		u.ADDQ(operand.U8(8), masks)
	})
	u.end()
}

// compress moves the nonzeros of x to its first lanes. It stores a bit for each lane that had one, and returns those.
func (u *unit) compress(x, zero reg.VecVirtual, orders reg.Register, bits operand.Mem) reg.GPVirtual {
	marks := u.GP64()
	if u.wide() {
		differs := u.K()
		u.VCMPPS(operand.U8(unequal), x, zero, differs)
		u.KMOVW(differs, marks.As32())
		u.MOVW(marks.As16(), bits)
		u.VCOMPRESSPS(x, differs, x)
		return marks
	}
	differs, order := u.YMM(), u.YMM()
	u.VCMPPS(operand.U8(unequal), x, zero, differs)
	u.VMOVMSKPS(differs, marks.As32())
	u.MOVB(marks.As8(), bits)
	u.VPMOVZXBD(indexed(orders, marks, 8), order)
	u.VPERMPS(x, order, x)
	return marks
}
