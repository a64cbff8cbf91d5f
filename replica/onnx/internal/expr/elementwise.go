package expr

import (
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica"
)

// Broadcast aligns shapes at their last axis, and stretches extents of 1.
func Broadcast(a, b []int) []int {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape := slices.Clone(a)
	for i, extent := range b {
		at := &shape[len(a)-len(b)+i]
		if Require(*at == extent || *at == 1 || extent == 1, "shapes %v and %v do not broadcast", a, b); *at == 1 {
			*at = extent
		}
	}
	return shape
}

// elementwise applies an operation to the operands without their repeats, and broadcasts afterwards.
func elementwise(op string, t Type, fold func(x []float64) float64, emit func(x []replica.Tensor) replica.Tensor, in ...*Value) *Value {
	b, known := in[0].b, true
	var whole, shape []int
	in = slices.Clone(in)
	for i, v := range in {
		in[i], known = v.compact(), known && v.IsConstant()
		whole, shape = Broadcast(whole, v.Shape), Broadcast(shape, in[i].Shape)
	}
	if Elements(whole) == 0 {
		return b.Constant(t, whole, nil)
	}
	if known {
		columns, x := make([][]float64, len(in)), make([]float64, len(in))
		for i, v := range in {
			if columns[i] = v.data; len(v.data) > 1 && len(v.data) != Elements(shape) {
				columns[i] = v.Expand(shape).Numbers()
			}
		}
		return b.Constant(t, shape, func(at int) float64 {
			for i, column := range columns {
				x[i] = column[min(at, len(column)-1)]
			}
			return fold(x)
		}).Expand(whole)
	}
	return b.add(Value{Type: t, Shape: shape, op: op, in: in, emit: func(_ *emitter, in []placed) placed {
		if len(in) == 1 {
			return placed{emit([]replica.Tensor{in[0].t}), in[0].dims, in[0].order}
		}
		out, tensors := together(shape, in), make([]replica.Tensor, len(in))
		for i, p := range in {
			tensors[i] = p.widened(len(shape)).trimmed(out.order, 0)
		}
		out.t = emit(tensors)
		return out
	}}).Expand(whole)
}

// Map applies a function of one float, given both for the host and for the device.
func (v *Value) Map(op string, fold func(float64) float64, emit func(replica.Tensor) replica.Tensor) *Value {
	v.needFloat()
	return elementwise(op, Float, func(x []float64) float64 { return fold(x[0]) }, func(x []replica.Tensor) replica.Tensor { return emit(x[0]) }, v)
}

func (v *Value) pair(op string, t Type, u *Value, fold func(a, b float64) float64, emit func(a, b replica.Tensor) replica.Tensor) *Value {
	Require(v.Type == u.Type, "%v and %v differ in type", v, u)
	return elementwise(op, t, func(x []float64) float64 { return fold(x[0], x[1]) }, func(x []replica.Tensor) replica.Tensor { return emit(x[0], x[1]) }, v, u)
}

// ordered puts a constant, or else the smaller operand, second.
func ordered(v, u *Value) (*Value, *Value) {
	if v.IsConstant() && !u.IsConstant() || v.IsConstant() == u.IsConstant() && v.Len() < u.Len() {
		return u, v
	}
	return v, u
}

// Add returns v + u.
func (v *Value) Add(u *Value) *Value {
	if v, u = ordered(v, u); u.is(0) && v.Type == u.Type {
		return v.Expand(u.Shape)
	}
	return fuse(v.pair("add", v.Type, u, func(a, b float64) float64 { return a + b }, replica.Tensor.Add), fuseBias, fuseRotary)
}

// Sub returns v - u.
func (v *Value) Sub(u *Value) *Value {
	return v.pair("sub", v.Type, u, func(a, b float64) float64 { return a - b }, replica.Tensor.Sub)
}

// Mul returns v × u.
func (v *Value) Mul(u *Value) *Value {
	v, u = ordered(v, u)
	emit := replica.Tensor.Mul
	switch factor, uniform := u.Uniform(); {
	case uniform && factor == 1 && v.Type == u.Type:
		return v.Expand(u.Shape)
	case uniform && v.Type == Float && math.Abs(factor) <= math.MaxFloat32:
		emit = func(t, _ replica.Tensor) replica.Tensor { return t.Scale(float32(factor)) }
	}
	return fuse(v.pair("mul", v.Type, u, func(a, b float64) float64 { return a * b }, emit), fuseSiLU, fuseGELU, fuseNorm, fuseGain)
}

// Times multiplies by a number.
func (v *Value) Times(factor float64) *Value { return v.Mul(v.Like(factor)) }

// Plus adds a number.
func (v *Value) Plus(term float64) *Value { return v.Add(v.Like(term)) }

// Div returns v / u. Integers drop the fraction.
func (v *Value) Div(u *Value) *Value {
	return fuse(v.pair("div", v.Type, u, func(a, b float64) float64 {
		Require(v.Type == Float || b != 0, "divides an integer by zero")
		return a / b
	}, replica.Tensor.Div), fuseNorm)
}

// Pow raises v to the power u.
func (v *Value) Pow(u *Value) *Value {
	return v.pair("pow", v.Type, u, func(base, exponent float64) float64 {
		Require(v.Type == Float || base != 0 || exponent >= 0, "raises the integer 0 to a negative power")
		return math.Pow(base, exponent)
	}, replica.Tensor.Power)
}

// Maximum returns the larger of v and u.
func (v *Value) Maximum(u *Value) *Value {
	return v.pair("maximum", v.Type, u, math.Max, replica.Tensor.Maximum)
}

// Minimum returns the smaller.
func (v *Value) Minimum(u *Value) *Value {
	return v.pair("minimum", v.Type, u, math.Min, replica.Tensor.Minimum)
}

// Truth is 1 for true and 0 for false.
func Truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// Equal returns v == u.
func (v *Value) Equal(u *Value) *Value {
	return v.pair("equal", Bool, u, func(a, b float64) float64 { return Truth(a == b) }, replica.Tensor.Equal)
}

// Less returns v < u.
func (v *Value) Less(u *Value) *Value {
	if p, uniform := u.Uniform(); uniform && v.op == "noise" {
		return v.b.random(Bool, "bernoulli", v.Shape, p)
	}
	return v.pair("less", Bool, u, func(a, b float64) float64 { return Truth(a < b) }, replica.Tensor.Less)
}

// AtMost returns v <= u.
func (v *Value) AtMost(u *Value) *Value {
	return v.pair("at most", Bool, u, func(a, b float64) float64 { return Truth(a <= b) }, replica.Tensor.AtMost)
}

// Not is true where v is 0.
func (v *Value) Not() *Value { return v.Equal(v.Like(0)) }

// Where returns yes where v is true, and no elsewhere.
func (v *Value) Where(yes, no *Value) *Value {
	Require(v.Type == Bool && yes.Type == no.Type, "cannot choose by %v between %v and %v", v, yes, no)
	if holds, uniform := v.Uniform(); uniform {
		if holds == 0 {
			yes, no = no, yes
		}
		return yes.Expand(v.Shape).Expand(no.Shape)
	}
	return elementwise("where", yes.Type, func(x []float64) float64 { return x[2-int(x[0])] },
		func(x []replica.Tensor) replica.Tensor { return x[0].Where(x[1], x[2]) }, v, yes, no)
}

// Cast converts to another type. Floats become integers by dropping the fraction.
func (v *Value) Cast(t Type) *Value {
	switch {
	case t == v.Type:
		return v
	case t == Bool:
		return v.Not().Not()
	case t == Float && v.op == "bernoulli":
		return v.b.Number(Float, v.number).Expand(v.Shape).Dropout(1 - v.number)
	}
	return elementwise("cast", t, func(x []float64) float64 { return x[0] }, func(x []replica.Tensor) replica.Tensor {
		if t == Float {
			return x[0].Cast(replica.Float32)
		}
		return x[0].Cast(replica.Int32)
	}, v)
}

// ReLU returns max(v, 0).
func (v *Value) ReLU() *Value {
	if v.withReLU != nil {
		return v.withReLU()
	}
	return v.Map("relu", func(x float64) float64 { return max(x, 0) }, replica.Tensor.ReLU)
}

// Clip keeps v between two numbers.
func (v *Value) Clip(low, high float64) *Value {
	op := "clip"
	if low, high = max(low, -math.MaxFloat32), min(high, math.MaxFloat32); low >= 0 && high <= 1 {
		op = "hard sigmoid"
	}
	return v.Map(op, func(x float64) float64 { return min(max(x, low), high) }, func(t replica.Tensor) replica.Tensor { return t.Clip(float32(low), float32(high)) })
}

// Sqrt returns the square root.
func (v *Value) Sqrt() *Value { return v.Map("sqrt", math.Sqrt, replica.Tensor.Sqrt) }

// Exp returns e to the power v.
func (v *Value) Exp() *Value { return v.Map("exp", math.Exp, replica.Tensor.Exp) }

// Log returns the natural logarithm.
func (v *Value) Log() *Value { return v.Map("log", math.Log, replica.Tensor.Log) }

// Tanh returns the hyperbolic tangent.
func (v *Value) Tanh() *Value { return v.Map("tanh", math.Tanh, replica.Tensor.Tanh) }

// Erf returns the error function.
func (v *Value) Erf() *Value { return v.Map("erf", math.Erf, replica.Tensor.Erf) }

// Sigmoid returns 1 / (1 + exp(-v)).
func (v *Value) Sigmoid() *Value {
	return v.Map("sigmoid", func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, replica.Tensor.Sigmoid)
}

// GELU returns the Gaussian error linear unit, exact or in its tanh form.
func (v *Value) GELU(exact bool) *Value {
	if exact {
		return v.Map("gelu", func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }, replica.Tensor.ExactGELU)
	}
	return v.Map("gelu", func(x float64) float64 { return x * (1 + math.Tanh(geluLinear*(x+geluCubic*x*x*x))) / 2 }, replica.Tensor.GELU)
}

// Dropout acts in training alone.
func (v *Value) Dropout(probability float64) *Value {
	v.needFloat()
	if Require(probability >= 0 && probability < 1, "the probability %v must be at least 0 and below 1", probability); probability == 0 {
		return v
	}
	dropped := v.derive("dropout", v.Shape, func(e *emitter, in []placed) placed {
		p := in[0].repeated(e.copies)
		return placed{p.t.Dropout(float32(probability)), p.dims, p.order}
	})
	dropped.number, dropped.Varies = probability, dropped.Len() > 0
	return dropped
}

// Noise is uniform from 0 to 1. Its only use is the exporter's spelling of bernoulli(p), Cast(Less(noise, p)), as in
// Dropout2d and stochastic depth. That becomes a dropout of p, so outside training it is its own mean.
func (b *Builder) Noise(shape []int) *Value { return b.random(Float, "noise", shape, 0) }

func (b *Builder) random(t Type, op string, shape []int, p float64) *Value {
	return b.add(Value{Type: t, Shape: shape, Varies: true, op: op, number: p, emit: func(*emitter, []placed) placed {
		Require(false, "random numbers are supported only as the mask of a dropout")
		return placed{}
	}})
}
