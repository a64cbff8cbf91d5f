package main

import "math"

const (
	geluLinear = 1.5957691216057308
	geluCubic  = geluLinear * 0.044715
)

var activations = []loop{
	unary("ReLU", (*unit).relu),
	binary("ReLUGrad", func(u *unit, dy, y value) value { return u.keep(u.compare(u.number(0), below, y), dy) }),
	interleaved(fit{1, 4}, unary("Exp", (*unit).exp)),
	interleaved(fit{2, 6}, unary("Sigmoid", func(u *unit, x value) value { return u.reciprocal(u.onePlusExp(u.negate(x))) })),
	binary("SigmoidGrad", func(u *unit, dy, y value) value { return u.mul(dy, u.mul(y, u.oneMinus(y))) }),
	unary("Tanh", (*unit).tanh),
	binary("TanhGrad", func(u *unit, dy, y value) value { return u.mul(dy, u.oneMinus(u.mul(y, y))) }),
	{name: "GELU", params: "dst x", interleave: fit{2, 6}, body: func(b *body) {
		divisor := b.geluDivisor(b.load("x"))
		b.store("dst", b.div(b.load("x"), divisor))
	}},
	{name: "GELUGrad", params: "dx dy x", interleave: fit{2, 6}, body: func(b *body) {
		gate := b.reciprocal(b.geluDivisor(b.load("x")))
		slope := b.geluSlope(b.load("x"), gate)
		b.store("dx", b.mul(b.load("dy"), slope))
	}},
	{name: "GELUWithSlope", params: "slope y x", interleave: fit{2, 6}, body: func(b *body) {
		divisor := b.geluDivisor(b.load("x"))
		b.store("y", b.div(b.load("x"), divisor))
		gate := b.reciprocal(divisor)
		b.store("slope", b.geluSlope(b.load("x"), gate))
	}},
	{name: "ExpSum", params: "dst src scale:float32 shift:float32", fold: sum, interleave: fit{1, 4}, body: func(b *body) {
		y := b.expFrom(b.sub(b.mul(b.load("src"), b.scalar("scale")), b.scalar("shift")), -64)
		b.store("dst", y)
		b.accumulate(y)
	}},
	{name: "SoftmaxGrad", params: "dx dy y dot:float32 scale:float32", body: func(b *body) {
		b.store("dx", b.mul(b.mul(b.load("y"), b.sub(b.load("dy"), b.scalar("dot"))), b.scalar("scale")))
	}},
}

var layerNorm = []loop{
	{name: "Deviations", params: "src mean:float32", fold: sum, body: func(b *body) {
		d := b.centered()
		b.accumulate(b.mul(d, d))
	}},
	{name: "LayerNorm", params: "dst src gain bias mean:float32 scale:float32", body: func(b *body) {
		b.store("dst", b.mulAdd(b.mul(b.centered(), b.scalar("scale")), b.load("gain"), b.load("bias")))
	}},
	{name: "RMSNorm", params: "dst src gain scale:float32", body: func(b *body) {
		b.store("dst", b.mul(b.times("scale", b.load("src")), b.load("gain")))
	}},
	{name: "LayerNormIntercept", params: "dy gain", fold: sum, body: func(b *body) { b.accumulate(b.mul(b.load("dy"), b.load("gain"))) }},
	{name: "LayerNormSlope", params: "dy src gain mean:float32", fold: sum, body: func(b *body) {
		b.accumulate(b.mul(b.mul(b.load("dy"), b.load("gain")), b.centered()))
	}},
	{name: "LayerNormGrad", params: "dx dy src gain mean:float32 scale:float32 intercept:float32 slope:float32", body: func(b *body) {
		fit := b.mulAdd(b.centered(), b.scalar("slope"), b.scalar("intercept"))
		b.store("dx", b.mul(b.sub(b.mul(b.load("dy"), b.load("gain")), fit), b.scalar("scale")))
	}},
	{name: "LayerNormGainGrad", params: "dgain dy src mean:float32 scale:float32", body: func(b *body) {
		b.store("dgain", b.mulAdd(b.mul(b.centered(), b.scalar("scale")), b.load("dy"), b.load("dgain")))
	}},
}

func (b *body) centered() value { return b.sub(b.load("src"), b.scalar("mean")) }

func (u *unit) relu(x value) value       { return u.greater(u.number(0), x) }
func (u *unit) oneMinus(x value) value   { return u.sub(u.number(1), x) }
func (u *unit) reciprocal(x value) value { return u.div(u.number(1), x) }
func (u *unit) exp(x value) value        { return u.expFrom(u.lesser(u.number(89), x), -86.5) }

// onePlusExp needs no mask, since 1 + e^x is 1 long before e^x is denormal.
func (u *unit) onePlusExp(x value) value {
	fraction, power := u.expFactors(u.clip(x, u.number(-64), u.number(89)))
	return u.mulAdd(fraction, power, u.number(1))
}

func (u *unit) geluDivisor(x value) value {
	return u.onePlusExp(u.mul(x, u.polynomial(u.mul(x, x), -geluCubic, -geluLinear)))
}

func (u *unit) geluSlope(x, gate value) value {
	inner := u.mul(x, u.polynomial(u.mul(x, x), 3*geluCubic, geluLinear))
	return u.mulAdd(u.mul(gate, u.oneMinus(gate)), inner, gate)
}

// expFrom returns e^x for x from lowest up to 89, and 0 below that range.
func (u *unit) expFrom(x value, lowest float32) value {
	inRange := u.compare(x, notBelow, u.number(lowest))
	fraction, power := u.expFactors(u.keep(inRange, x)) // or the lanes that are thrown away could go denormal
	return u.mul(fraction, u.keep(inRange, power))
}

// expFactors returns e^x as a fraction and a power of two, for x from -86.5 to 89.
func (u *unit) expFactors(x value) (fraction, power value) {
	const shifter = 0x1.8p23 + 126
	shifted := u.mulAdd(x, u.number(math.Log2E), u.number(shifter))
	n := u.sub(shifted, u.number(shifter))
	r := u.mulAdd(n, u.number(-0.693359375), x)
	r = u.mulAdd(n, u.number(2.12194440e-4), r)
	fraction = u.polynomial(r, 2*1.9875691500e-4, 2*1.3981999507e-3, 2*8.3334519073e-3, 2*4.1665795894e-2, 2*1.6666665459e-1, 1, 2, 2)
	return fraction, u.shiftLeft(shifted, 23)
}

func (u *unit) tanh(x value) value {
	a := u.abs(x)
	divisor := u.onePlusExp(u.add(a, a))
	far := u.oneMinus(u.div(u.number(2), divisor))
	z := u.mul(a, a)
	p := u.polynomial(z, -5.70498872745e-3, 2.06390887954e-2, -5.37397155531e-2, 1.33314422036e-1, -3.33332819422e-1)
	near := u.mulAdd(u.mul(p, z), a, a)
	return u.withSign(u.choose(u.compare(a, below, u.number(0.625)), near, far), x)
}
