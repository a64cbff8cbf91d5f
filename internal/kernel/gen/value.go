package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// group is the number of elements that a loop takes at a time, in every set.
const group = 16

// A value is a group of 32-bit elements, or a few groups, in as many registers as they fill. Each method
// here emits one operation into new registers, so that formulas read as in Go.
type value []reg.VecVirtual

// A mask is the result of a comparison, in vector or opmask registers.
type mask []reg.Register

const signBit = 1 << 31

func (u *unit) registers() int { return u.groups * group / u.lanes }

// each builds a value by calling emit for each of its registers.
func (u *unit) each(emit func(i int, dst reg.VecVirtual)) value {
	v := make(value, u.registers())
	for i := range v {
		v[i] = u.vector()
		emit(i, v[i])
	}
	return v
}

// broadcast reads a scalar anew at each use. That costs only a load, and leaves
// the registers to the formula.
func (u *unit) broadcast(m operand.Mem) value {
	r := u.vector()
	u.VBROADCASTSS(m, r)
	return slices.Repeat(value{r}, u.registers())
}

func (u *unit) scalar(name string) value { return u.broadcast(u.address(name)) }

func (u *unit) number(x float32) value { return u.bits(math.Float32bits(x)) }

func (u *unit) bits(x uint32) value {
	if _, ok := u.constants[x]; !ok {
		u.constants[x] = u.ConstData(fmt.Sprintf("bits%08x", x), operand.U32(x))
	}
	return u.broadcast(u.constants[x])
}

func (u *unit) unary(op func(...operand.Op), x value) value {
	return u.each(func(i int, dst reg.VecVirtual) { op(x[i], dst) })
}

func (u *unit) binary(op func(...operand.Op), a, b value) value {
	return u.each(func(i int, dst reg.VecVirtual) { op(b[i], a[i], dst) })
}

func (u *unit) immediate(op func(...operand.Op), x value, n uint8) value {
	return u.each(func(i int, dst reg.VecVirtual) { op(operand.U8(n), x[i], dst) })
}

func (u *unit) add(a, b value) value { return u.binary(u.VADDPS, a, b) }
func (u *unit) sub(a, b value) value { return u.binary(u.VSUBPS, a, b) }
func (u *unit) mul(a, b value) value { return u.binary(u.VMULPS, a, b) }
func (u *unit) div(a, b value) value { return u.binary(u.VDIVPS, a, b) }
func (u *unit) sqrt(x value) value   { return u.unary(u.VSQRTPS, x) }

// lesser and greater give b when either is a NaN, or both are zeros.
func (u *unit) lesser(a, b value) value  { return u.binary(u.VMINPS, a, b) }
func (u *unit) greater(a, b value) value { return u.binary(u.VMAXPS, a, b) }

func (u *unit) and(a, b value) value     { return u.binary(u.VANDPS, a, b) }
func (u *unit) or(a, b value) value      { return u.binary(u.VORPS, a, b) }
func (u *unit) xor(a, b value) value     { return u.binary(u.VXORPS, a, b) }
func (u *unit) addInts(a, b value) value { return u.binary(u.VPADDD, a, b) }

func (u *unit) shiftLeft(x value, n uint8) value  { return u.immediate(u.VPSLLD, x, n) }
func (u *unit) shiftRight(x value, n uint8) value { return u.immediate(u.VPSRLD, x, n) }

func (u *unit) abs(x value) value    { return u.and(x, u.bits(signBit-1)) }
func (u *unit) negate(x value) value { return u.xor(x, u.bits(signBit)) }

func (u *unit) withSign(magnitude, x value) value { return u.or(magnitude, u.and(x, u.bits(signBit))) }

// mulAdd returns a*b + c with two roundings, as the Go twins do.
func (u *unit) mulAdd(a, b, c value) value { return u.add(u.mul(a, b), c) }

// polynomial evaluates coefficients, highest first, by Horner's rule.
func (u *unit) polynomial(x value, coefficients ...float32) value {
	p := u.number(coefficients[0])
	for _, c := range coefficients[1:] {
		p = u.mulAdd(p, x, u.number(c))
	}
	return p
}

// The rounding modes of integer, without the inexact exception.
const (
	toNearest = 8
	down      = 9
)

func (u *unit) integer(x value, mode uint8) value {
	if u.wide() {
		return u.immediate(u.VRNDSCALEPS, x, mode)
	}
	return u.each(func(i int, dst reg.VecVirtual) { u.VROUNDPS(operand.U8(mode), x[i], dst) })
}

// The predicates of compare. A NaN is unequal to, notBelow and notAtMost everything.
const (
	unordered = 0x03
	unequal   = 0x04
	below     = 0x11
	notBelow  = 0x15
	notAtMost = 0x16
)

func (u *unit) compare(a value, predicate uint8, b value) mask {
	m := make(mask, len(a))
	for i := range m {
		if u.wide() {
			m[i] = u.K()
		} else {
			m[i] = u.vector()
		}
		u.VCMPPS(operand.U8(predicate), b[i], a[i], m[i])
	}
	return m
}

// choose returns yes where m holds, and no elsewhere.
func (u *unit) choose(m mask, yes, no value) value {
	return u.each(func(i int, dst reg.VecVirtual) {
		if u.wide() {
			u.VBLENDMPS(yes[i], no[i], m[i], dst)
		} else {
			u.VBLENDVPS(m[i], yes[i], no[i], dst)
		}
	})
}

// keep returns x where m holds, and zero elsewhere.
func (u *unit) keep(m mask, x value) value {
	return u.each(func(i int, dst reg.VecVirtual) {
		if u.wide() {
			u.VMOVAPS_Z(x[i], m[i], dst)
		} else {
			u.VANDPS(m[i], x[i], dst)
		}
	})
}
