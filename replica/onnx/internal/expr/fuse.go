package expr

import (
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica"
)

// fuse returns what the first matching pattern makes of v, or else v. A pattern returns nil if v does not complete it.
// The steps that it passes over stay in the builder, and are emitted only if something else needs them.
func fuse(v *Value, patterns ...func(*Value) *Value) *Value {
	for _, pattern := range patterns {
		if v.Type != Float || v.IsConstant() || v.op == "expand" {
			break
		}
		if fused := pattern(v); fused != nil {
			return fused.Expand(v.Shape)
		}
	}
	return v
}

// either tries a match on the two operands of a commutative operation both ways round.
func either(v *Value, op string, match func(a, b *Value) *Value) *Value {
	if v.op != op {
		return nil
	}
	if fused := match(v.in[0], v.in[1]); fused != nil {
		return fused
	}
	return match(v.in[1], v.in[0])
}

// scaled splits off the last few numbers by which v is multiplied or divided.
func scaled(v *Value) (*Value, float64) {
	factor := 1.0
	for steps := 0; steps < 8 && (v.op == "mul" || v.op == "div") && v.in[0].Rank() == v.Rank(); steps++ {
		x, uniform := v.in[1].Uniform()
		if !uniform {
			break
		}
		if v.op == "div" {
			x = 1 / x
		}
		v, factor = v.in[0], factor*x
	}
	return v, factor
}

// product takes v apart into a number and two other factors.
func product(v *Value) (a, b *Value, factor float64) {
	if v, factor = scaled(v); v.op != "mul" {
		return nil, nil, 0
	}
	a, first := scaled(v.in[0])
	b, second := scaled(v.in[1])
	return a, b, factor * first * second
}

func fuseSiLU(v *Value) *Value {
	return either(v, "mul", func(x, gate *Value) *Value {
		if gate.op != "sigmoid" || gate.in[0] != x {
			return nil
		}
		return x.Map("silu", nil, replica.Tensor.SiLU)
	})
}

const (
	geluLinear = math.Sqrt2 / math.SqrtPi
	geluCubic  = 0.044715
)

// fuseGELU finds x/2 × (1 + erf(x/√2)), and x/2 × (1 + tanh(√(2/π) × (x + 0.044715x³))).
func fuseGELU(v *Value) *Value {
	x, gate, factor := product(v)
	if !near(factor, 0.5) {
		return nil
	}
	if x.op == "add" && x.in[1].is(1) {
		x, gate = gate, x
	}
	if gate.op != "add" || !gate.in[1].is(1) || len(gate.in[0].in) != 1 {
		return nil
	}
	switch inner, slope := scaled(gate.in[0].in[0]); {
	case gate.in[0].op == "erf" && inner == x && near(slope, 1/math.Sqrt2):
		return x.GELU(true)
	case gate.in[0].op != "tanh" || !near(slope, geluLinear):
		return nil
	default:
		return either(inner, "add", func(linear, cubic *Value) *Value {
			if square, last, factor := product(cubic); linear != x || last != x || !near(factor, geluCubic) || !isSquare(square, x) {
				return nil
			}
			return x.GELU(false)
		})
	}
}

func isSquare(v, of *Value) bool { return v.op == "mul" && v.in[0] == of && v.in[1] == of }

func isRowMean(v *Value) bool { return v.op == "mean" && slices.Equal(v.axes, []int{v.Rank() - 1}) }

// fuseNorm finds x / √(mean(x²) + ε), which is a layer norm if x is y - mean(y).
func fuseNorm(v *Value) *Value {
	match := func(x, root *Value) *Value {
		if root.op != "sqrt" || root.in[0].op != "add" {
			return nil
		}
		mean := root.in[0].in[0]
		epsilon, uniform := root.in[0].in[1].Uniform()
		if !uniform || !(epsilon >= 0) || !isRowMean(mean) || !isSquare(mean.in[0], x) {
			return nil
		}
		if x.op == "sub" && isRowMean(x.in[1]) && x.in[1].in[0] == x.in[0] {
			return x.in[0].Norm(true, epsilon)
		}
		return x.Norm(false, epsilon)
	}
	if v.op == "div" {
		return match(v.in[0], v.in[1])
	}
	return either(v, "mul", func(x, inverse *Value) *Value {
		if inverse.op != "div" || !inverse.in[0].is(1) {
			return nil
		}
		return match(x, inverse.in[1])
	})
}

// Norm scales the last axis to a mean square of 1, after taking off its mean if centred.
// A gain and a bias that follow become part of it.
func (v *Value) Norm(centred bool, epsilon float64) *Value {
	v.needFloat()
	row := []int{v.Dim(-1)}
	if centred {
		return v.norm(epsilon, v.Like(1).Expand(row), v.Like(0).Expand(row))
	}
	return v.norm(epsilon, v.Like(1).Expand(row))
}

// norm is a layer norm if it has a bias, and else an RMS norm.
func (v *Value) norm(epsilon float64, gainAndBias ...*Value) *Value {
	out := v.derive("norm", v.Shape, func(_ *emitter, in []placed) placed {
		return in[0].along(v.Rank()-1, func(x replica.Tensor) replica.Tensor {
			if len(in) == 2 {
				return x.RMSNormalize(in[1].shared(), float32(epsilon))
			}
			return x.Normalize(in[1].shared(), in[2].shared(), float32(epsilon))
		})
	}, gainAndBias...)
	out.number = epsilon
	return out
}

// isRowFor reports whether u has one element for each column of the norm v.
func isRowFor(v, u *Value) bool {
	return v.op == "norm" && !u.Varies && u.Rank() > 0 && u.Len() == u.Dim(-1) && u.Len() == v.Dim(-1)
}

func fuseGain(v *Value) *Value {
	return either(v, "mul", func(norm, gain *Value) *Value {
		if !isRowFor(norm, gain) || !norm.in[1].is(1) || len(norm.in) > 2 && !norm.in[2].is(0) {
			return nil
		}
		return norm.in[0].norm(norm.number, append([]*Value{gain.Reshape(gain.Len())}, norm.in[2:]...)...)
	})
}

func fuseBias(v *Value) *Value {
	return either(v, "add", func(norm, bias *Value) *Value {
		if !isRowFor(norm, bias) || len(norm.in) < 3 || !norm.in[2].is(0) {
			return nil
		}
		return norm.in[0].norm(norm.number, norm.in[1], bias.Reshape(bias.Len()))
	})
}

// fuseRotary finds x × cos + concat(-upper half of x, lower half) × sin, for tables that vary only with the time and the last axis.
func fuseRotary(v *Value) *Value {
	return either(v, "add", func(straight, crossed *Value) *Value {
		if straight.op != "mul" || crossed.op != "mul" || v.Rank() != 4 {
			return nil
		}
		x, cos, halves, sin := straight.in[0], straight.in[1], crossed.in[0], crossed.in[1]
		if !cos.IsConstant() || !sin.IsConstant() || halves.op != "concat" || len(halves.in) != 2 || halves.axes[0] != 3 || !slices.Equal(x.Shape, v.Shape) {
			return nil
		}
		half := x.Dim(-1) / 2
		isHalf := func(part *Value, start int) bool {
			return part.op == "slice" && part.in[0] == x && slices.Equal(part.axes, []int{3, start}) && 2*part.Dim(-1) == x.Dim(-1)
		}
		if upper, sign := scaled(halves.in[0]); sign != -1 || !isHalf(upper, half) || !isHalf(halves.in[1], 0) {
			return nil
		}
		signs := v.b.Constant(Float, []int{2 * half}, func(i int) float64 { return 1 - 2*Truth(i < half) })
		switch tables := Broadcast(Broadcast(cos.Shape, sin.Shape), ones(4)); {
		case tables[0] == 1 && tables[1] == 1:
			return x.Swap(1, 2).rotary(cos.Expand(ones(4)).Swap(1, 2), sin.Mul(signs).Expand(ones(4)).Swap(1, 2)).Swap(1, 2)
		case tables[0] == 1 && tables[2] == 1:
			return x.rotary(cos, sin.Mul(signs))
		}
		return nil
	})
}

// rotary takes [batch, time, heads, dim].
func (v *Value) rotary(cos, sin *Value) *Value {
	table := func(t *Value) *Value { return t.Expand([]int{1, v.Dim(1), 1, v.Dim(3)}).Reshape(v.Dim(1), v.Dim(3)) }
	return v.derive("rotary", v.Shape, func(_ *emitter, in []placed) placed {
		return inOrder(in[0].heads().Rotary(in[1].shared(), in[2].shared()), in[0].dims[0], v.Shape)
	}, table(cos), table(sin))
}
