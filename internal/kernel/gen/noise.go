package main

import (
	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

var noise = []loop{
	{name: "Noise", params: "dst start:uint32 mask:uint32", body: func(b *body) {
		hash := b.mix32(b.xor(b.mix32(b.addInts(b.indexes(), b.scalar("start"))), b.scalar("mask")))
		b.store("dst", b.mul(b.unary(b.VCVTDQ2PS, b.shiftRight(hash, 8)), b.number(0x1p-24)))
	}},
	{name: "Dropout", params: "y x noise rate:float32 scale:float32", body: func(b *body) {
		kept := b.compare(b.load("noise"), notBelow, b.scalar("rate"))
		b.store("y", b.keep(kept, b.mul(b.load("x"), b.scalar("scale"))))
	}},
}

// indexes returns each element's position in the call.
func (b *body) indexes() value {
	lanes := b.StaticGlobal("lanes")
	b.DataAttributes(attr.RODATA | attr.NOPTR)
	for i := range group {
		b.AppendDatum(operand.U32(i))
	}
	first := b.vector()
	b.VMOVQ(b.index, first.AsX())
	b.VPBROADCASTD(first.AsX(), first)
	return b.each(func(i int, dst reg.VecVirtual) { b.VPADDD(lanes.Offset(4*i*b.lanes), first, dst) })
}

func (u *unit) mix32(x value) value {
	x = u.binary(u.VPMULLD, u.xor(x, u.shiftRight(x, 16)), u.bits(0x7feb352d))
	x = u.binary(u.VPMULLD, u.xor(x, u.shiftRight(x, 15)), u.bits(0x846ca68b))
	return u.xor(x, u.shiftRight(x, 16))
}
