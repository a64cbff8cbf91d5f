package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

var halves = []loop{
	{name: "WidenFloat16", params: "dst src:[]uint16", body: func(b *body) { b.store("dst", b.loadHalves(b.VCVTPH2PS)) }},
	{name: "WidenBFloat16", params: "dst src:[]uint16", body: func(b *body) {
		b.store("dst", b.shiftLeft(b.loadHalves(b.VPMOVZXWD), 16))
	}},
	{name: "PackFloat16", params: "dst:[]uint16 src", body: func(b *body) {
		for i, r := range b.load("src") {
			b.VCVTPS2PH(operand.U8(0), r, b.element("dst", i, 2))
		}
	}},
	{name: "PackBFloat16", params: "dst:[]uint16 src", body: func(b *body) {
		v, dst := b.shiftRight(b.load("src"), 16), b.element("dst", 0, 2)
		if b.wide() {
			b.VPMOVDW(v[0], dst)
			return
		}
		b.VPACKUSDW(v[1], v[0], v[0])
		b.VPERMQ(operand.U8(0b11_01_10_00), v[0], v[0]) // packing interleaves the 128-bit halves
		b.VMOVDQU(v[0], dst)
	}},
	rounding("NearestFloat16", "", func(b *body, magnitude value) value {
		steps, spacing := b.float16Steps(magnitude)
		return b.mul(b.integer(steps, toNearest), spacing)
	}),
	rounding("NearestBFloat16", "", func(b *body, magnitude value) value {
		odd := b.and(b.shiftRight(magnitude, 16), b.bits(1))
		return b.and(b.addInts(b.addInts(magnitude, b.bits(0x7fff)), odd), b.bits(0xffff0000))
	}),
	rounding("StochasticFloat16", "noise", func(b *body, magnitude value) value {
		steps, spacing := b.float16Steps(magnitude)
		whole := b.integer(steps, down)
		up := b.compare(b.load("noise"), below, b.sub(steps, whole))
		return b.mul(b.add(whole, b.keep(up, b.number(1))), spacing)
	}),
	rounding("StochasticBFloat16", "noise", func(b *body, magnitude value) value {
		noise := b.unary(b.VCVTTPS2DQ, b.mul(b.load("noise"), b.number(0x1p16)))
		return b.and(b.addInts(magnitude, noise), b.bits(0xffff0000))
	}),
}

func (b *body) loadHalves(widen func(...operand.Op)) value {
	return b.each(func(i int, dst reg.VecVirtual) { widen(b.element("src", i, 2), dst) })
}

// rounding wraps a way to round a magnitude in the handling of signs, NaNs and overflow.
func rounding(name, extra string, round func(b *body, magnitude value) value) loop {
	return loop{name: name, params: "dst src " + extra + " limit:float32 beyond:float32", fold: greatest, body: func(b *body) {
		x := b.load("src")
		magnitude := round(b, b.abs(x))
		magnitude = b.choose(b.compare(x, unordered, x), b.bits(0x7fc00000), magnitude)
		b.accumulate(magnitude)
		magnitude = b.choose(b.compare(b.scalar("limit"), below, magnitude), b.scalar("beyond"), magnitude)
		b.store("dst", b.withSign(magnitude, x))
	}}
}

func (u *unit) float16Steps(magnitude value) (steps, spacing value) {
	magnitude = u.lesser(magnitude, u.number(0x1p17))
	binade := u.and(magnitude, u.bits(0x7f800000))
	spacing = u.mul(u.greater(binade, u.number(0x1p-14)), u.number(0x1p-10))
	// Negating a power of two's exponent gives its reciprocal.
	return u.mul(magnitude, u.binary(u.VPSUBD, u.bits(0x7f000000), spacing)), spacing
}
