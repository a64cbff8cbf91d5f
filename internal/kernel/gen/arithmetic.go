package main

import "github.com/mmcloughlin/avo/reg"

// Each loop in this module does the operations of its twin in package kernel,
// in the same order. The twins carry the explanations.

var arithmetic = []loop{
	binary("Add", (*unit).add),
	binary("Sub", (*unit).sub),
	binary("Mul", (*unit).mul),
	binary("Div", (*unit).div),
	binary("Min", (*unit).min),
	binary("Max", func(u *unit, a, b value) value { return u.negate(u.min(u.negate(a), u.negate(b))) }),
	withScalar("Scale", (*unit).mul),
	withScalar("DivScalar", (*unit).div),
	{name: "DivBytes", params: "dst src:[]byte c:float32", body: func(b *body) {
		whole := b.each(func(i int, dst reg.VecVirtual) { b.VPMOVZXBD(b.element("src", i, 1), dst) })
		b.store("dst", b.div(b.unary(b.VCVTDQ2PS, whole), b.scalar("c")))
	}},
	unary("Sqrt", (*unit).sqrt),
	{name: "AddTwice", params: "dst twin x y", body: (*body).addTwice},
	{name: "AddTwiceLong", params: "dst twin x y", body: func(b *body) {
		const page = 4096 // at whose end the CPU stops reading ahead by itself
		b.PREFETCHT0(b.element("x", 0, 4).Offset(page))
		b.PREFETCHT0(b.element("y", 0, 4).Offset(page))
		b.addTwice()
	}},
	{name: "AddScaled", params: "dst x y factor:float32", body: func(b *body) {
		b.store("dst", b.mulAdd(b.load("y"), b.scalar("factor"), b.load("x")))
	}},
	{name: "MulAdd", params: "dst x y z", body: func(b *body) { b.store("dst", b.mulAdd(b.load("x"), b.load("y"), b.load("z"))) }},
	{name: "AddProducts", params: "dst x y z w", body: func(b *body) {
		b.store("dst", b.add(b.mul(b.load("x"), b.load("y")), b.mul(b.load("z"), b.load("w"))))
	}},
	{name: "MaxGrad", params: "dx dy x y", body: func(b *body) {
		lost, dy := b.compare(b.load("x"), unequal, b.load("y")), b.load("dy")
		b.store("dx", b.add(b.load("dx"), b.choose(lost, b.number(0), dy)))
		b.store("dy", b.keep(lost, dy))
	}},
}

var sums = []loop{
	{name: "Sum", params: "a", fold: sum, body: func(b *body) { b.accumulate(b.load("a")) }},
	{name: "Dot", params: "a b", fold: sum, body: func(b *body) { b.accumulate(b.mul(b.load("a"), b.load("b"))) }},
	{name: "Greatest", params: "a", fold: greatest, body: func(b *body) { b.accumulate(b.load("a")) }},
	{name: "MaxAbs", params: "a", fold: greatestBits, body: func(b *body) { b.accumulate(b.abs(b.load("a"))) }},
}

func (b *body) addTwice() {
	total := b.add(b.load("x"), b.load("y"))
	b.store("dst", total)
	b.store("twin", total)
}

func unary(name string, f func(u *unit, x value) value) loop {
	return loop{name: name, params: "dst x", body: func(b *body) { b.store("dst", f(b.unit, b.load("x"))) }}
}

func binary(name string, f func(u *unit, x, y value) value) loop {
	return loop{name: name, params: "dst x y", body: func(b *body) {
		b.store("dst", f(b.unit, b.load("x"), b.load("y")))
	}}
}

func withScalar(name string, f func(u *unit, x, c value) value) loop {
	return loop{name: name, params: "dst x c:float32", body: func(b *body) {
		b.store("dst", f(b.unit, b.load("x"), b.scalar("c")))
	}}
}

// min is Go's min. The two orders differ only for NaNs and zeros, and then
// their bits together make a NaN, or -0.
func (u *unit) min(a, b value) value { return u.or(u.lesser(a, b), u.lesser(b, a)) }
