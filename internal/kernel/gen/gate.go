package main

import "math"

var gates = []loop{
	interleaved(fit{1, 6}, unary("SiLU", func(u *unit, x value) value { return u.div(x, u.onePlusExp(u.negate(x))) })),
	interleaved(fit{1, 4}, binary("SiLUGrad", func(u *unit, dy, x value) value {
		gate := u.reciprocal(u.onePlusExp(u.negate(x)))
		return u.mul(dy, u.mulAdd(u.mul(gate, u.oneMinus(gate)), x, gate))
	})),
	interleaved(fit{1, 4}, unary("ExactGELU", func(u *unit, x value) value { return u.mul(x, u.normalCDF(x, u.bell(x))) })),
	{name: "ExactGELUGrad", params: "dx dy x", interleave: fit{1, 4}, body: func(b *body) {
		bell := b.bell(b.load("x"))
		cdf := b.normalCDF(b.load("x"), bell)
		b.store("dx", b.mul(b.load("dy"), b.mulAdd(b.mul(b.load("x"), bell), b.number(1/math.Sqrt2/math.SqrtPi), cdf)))
	}},
	unary("HardSwish", func(u *unit, x value) value {
		return u.mul(u.mul(x, u.clip(u.add(x, u.number(3)), u.number(0), u.number(6))), u.number(1.0/6))
	}),
	binary("HardSwishGrad", func(u *unit, dy, x value) value {
		slope := u.choose(u.compare(x, below, u.number(3)), u.polynomial(x, 1.0/3, 0.5), u.number(1))
		return u.keep(u.compare(u.number(-3), below, x), u.mul(dy, slope))
	}),
	{name: "Clip", params: "dst x low:float32 high:float32", body: func(b *body) {
		b.store("dst", b.clip(b.load("x"), b.scalar("low"), b.scalar("high")))
	}},
	{name: "ClipGrad", params: "dx dy y low:float32 high:float32", body: func(b *body) {
		y := b.load("y")
		b.store("dx", b.keep(b.compare(y, below, b.scalar("high")), b.keep(b.compare(b.scalar("low"), below, y), b.load("dy"))))
	}},
}

func (u *unit) clip(x, low, high value) value { return u.lesser(high, u.greater(low, x)) }

func (u *unit) bell(x value) value { return u.expFrom(u.mul(u.mul(x, x), u.number(-0.5)), -64) }

func (u *unit) normalCDF(x, bell value) value {
	t := u.reciprocal(u.polynomial(u.abs(x), 0.2316419, 1))
	tail := u.mul(u.mul(u.polynomial(t, 0.5307027145, -0.7265760135, 0.7107068705, -0.142248368, 0.127414796), t), bell)
	return u.choose(u.compare(x, below, u.number(0)), tail, u.oneMinus(tail))
}
