package ops

import (
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Pow raises its operand to the power Factor, and Power its first operand to the second.
const (
	Pow   ir.Kind = "pow"
	Power ir.Kind = "power"
	// The derivatives of a power by each of its operands.
	baseSlope     ir.Kind = "power_base_slope"
	exponentSlope ir.Kind = "power_exponent_slope"
)

func init() {
	define(Pow, Def{
		Shape: sameType,
		Kernel: func(x *Exec) Kernel {
			return x.unary(inFloat64(func(base float64) float64 { return math.Pow(base, float64(x.Factor)) }))
		},
		Gradient: func(b *Backward, dy ir.ID) {
			exponent := b.Factor - 1
			if b.Factor == 0 { // 0 × x⁻¹ would be NaN at 0.
				exponent = 0
			}
			b.giveOp(Mul, b.scale(dy, b.Factor), b.emitWith(Pow, ir.Attrs{Factor: exponent}, b.in(0), b.In[0]))
		},
	})
	define(Power, binary(pairInFloat64(math.Pow), integerPower, func(b *Backward, dy ir.ID) {
		by := func(slope ir.Kind) ir.ID { return b.emit(Mul, b.out(0), dy, b.emit(slope, b.out(0), b.In[0], b.In[1])) }
		b.giveBoth(by(baseSlope), by(exponentSlope))
	}))
	// Where a formula would multiply 0 by an infinity, the slope is 0, as in PyTorch.
	define(baseSlope, Def{Kernel: binaryKernel(pairInFloat64(func(base, exponent float64) float64 {
		if exponent == 0 {
			return 0
		}
		return exponent * math.Pow(base, exponent-1)
	}))})
	define(exponentSlope, Def{Kernel: binaryKernel(pairInFloat64(func(base, exponent float64) float64 {
		if base == 0 && exponent >= 0 {
			return 0
		}
		return math.Pow(base, exponent) * math.Log(base)
	}))})
}

func pairInFloat64(f func(a, b float64) float64) binaryFunc {
	return func(_ kernel.Set, dst, a, b []float32) {
		for i := range dst {
			dst[i] = float32(f(float64(a[i]), float64(b[i])))
		}
	}
}

// integerPower wraps as products do. For a negative exponent it drops the fraction.
func integerPower(base, exponent int32) int32 {
	if exponent < 0 {
		base = quotient(1, base)
	}
	power := int32(1)
	for ; exponent != 0; base, exponent = base*base, exponent/2 {
		if exponent%2 != 0 {
			power *= base
		}
	}
	return power
}
