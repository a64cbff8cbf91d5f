package onnx

import (
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
	"github.com/polaunch/polaunch/replica/onnx/internal/format"
)

func unary(f func(x *value) *value) func(*call) *value {
	return func(n *call) *value { return f(n.in(0)) }
}

func binary(f func(a, b *value) *value) func(*call) *value {
	return func(n *call) *value { return f(n.in(0), n.in(1)) }
}

// chain applies f along any number of inputs.
func chain(f func(a, b *value) *value) func(*call) *value {
	return func(n *call) *value {
		result := n.in(0)
		for _, next := range n.all()[1:] {
			result = f(result, next)
		}
		return result
	}
}

func functionRules() map[string]func(*call) *value {
	return map[string]func(*call) *value{
		"Abs":   unary(abs),
		"Ceil":  unary(func(x *value) *value { return floor(x.Times(-1)).Times(-1) }),
		"Clip":  clip,
		"Cos":   unary(func(x *value) *value { return x.Map("cos", math.Cos, replica.Tensor.Cos) }),
		"Elu":   func(n *call) *value { return elu(n.in(0), n.float("alpha", 1)) },
		"Erf":   unary((*value).Erf),
		"Exp":   unary((*value).Exp),
		"Floor": unary(floor),
		"Gelu":  func(n *call) *value { return n.in(0).GELU(n.text("approximate", "none") == "none") },
		"HardSigmoid": func(n *call) *value {
			return n.in(0).Times(n.float("alpha", 0.2)).Plus(n.float("beta", 0.5)).Clip(0, 1)
		},
		"HardSwish": unary(func(x *value) *value {
			return x.Map("hard swish", func(x float64) float64 { return x * min(max(x+3, 0), 6) / 6 }, replica.Tensor.HardSwish)
		}),
		"Identity":   unary(func(x *value) *value { return x }),
		"IsInf":      isInf,
		"IsNaN":      unary(isNaN),
		"LeakyRelu":  func(n *call) *value { return leaky(n.in(0), n.in(0).Like(n.float("alpha", 0.01))) },
		"Log":        unary((*value).Log),
		"Mish":       unary(func(x *value) *value { return x.Mul(softplus(x).Tanh()) }),
		"Neg":        unary(func(x *value) *value { return x.Times(-1) }),
		"Not":        unary((*value).Not),
		"PRelu":      binary(leaky),
		"Reciprocal": unary(func(x *value) *value { return x.Like(1).Div(x) }),
		"Relu":       unary((*value).ReLU),
		"Selu": func(n *call) *value {
			return elu(n.in(0), n.float("alpha", 1.67326324)).Times(n.float("gamma", 1.05070099))
		},
		"Sigmoid":  unary((*value).Sigmoid),
		"Sign":     unary(sign),
		"Sin":      unary(func(x *value) *value { return x.Map("sin", math.Sin, replica.Tensor.Sin) }),
		"Softplus": unary(softplus),
		"Sqrt":     unary((*value).Sqrt),
		"Swish":    func(n *call) *value { return n.in(0).Mul(n.in(0).Times(n.float("alpha", 1)).Sigmoid()) },
		"Tanh":     unary((*value).Tanh),
	}
}

func arithmeticRules() map[string]func(*call) *value {
	return map[string]func(*call) *value{
		"Add":            binary((*value).Add),
		"And":            binary((*value).Minimum),
		"Cast":           func(n *call) *value { return n.in(0).Cast(typeOf(format.DataType(n.int("to", 0)))) },
		"CastLike":       binary(func(x, like *value) *value { return x.Cast(like.Type) }),
		"Div":            binary((*value).Div),
		"Equal":          binary((*value).Equal),
		"Greater":        binary(func(a, b *value) *value { return b.Less(a) }),
		"GreaterOrEqual": binary(func(a, b *value) *value { return b.AtMost(a) }),
		"Less":           binary((*value).Less),
		"LessOrEqual":    binary((*value).AtMost),
		"Max":            chain((*value).Maximum),
		"Mean":           func(n *call) *value { return chain((*value).Add)(n).Div(n.in(0).Like(float64(len(n.Inputs)))) },
		"Min":            chain((*value).Minimum),
		"Mod":            mod,
		"Mul":            binary((*value).Mul),
		"Or":             binary((*value).Maximum),
		"Pow":            binary(pow),
		"Sub":            binary((*value).Sub),
		"Sum":            chain((*value).Add),
		"Where":          func(n *call) *value { return n.in(0).Where(n.in(1), n.in(2)) },
		"Xor":            binary(func(a, b *value) *value { return a.Equal(b).Not() }),
	}
}

func floor(x *value) *value { return x.Map("floor", math.Floor, replica.Tensor.Floor) }
func abs(x *value) *value   { return x.Mul(sign(x)) }
func isNaN(x *value) *value { return x.Equal(x).Not() }

func sign(x *value) *value { return x.Like(0).Less(x).Cast(x.Type).Sub(x.Less(x.Like(0)).Cast(x.Type)) }

func softplus(x *value) *value {
	return x.Map("softplus", func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }, replica.Tensor.Softplus)
}

func leaky(x, slope *value) *value {
	positive := x.ReLU()
	return positive.Add(x.Sub(positive).Mul(slope))
}

func elu(x *value, alpha float64) *value {
	positive := x.ReLU()
	return positive.Add(x.Sub(positive).Exp().Plus(-1).Times(alpha))
}

func isInf(n *call) *value {
	x, found := n.in(0), n.b.Number(expr.Bool, 0)
	for i, name := range []string{"detect_positive", "detect_negative"} {
		if n.int(name, 1) != 0 {
			found = found.Maximum(x.Equal(x.Like(math.Inf(-i))))
		}
	}
	return found.Expand(x.Shape)
}

func clip(n *call) *value {
	x, bounds, fixed := n.in(0), [2]float64{n.float("min", math.Inf(-1)), n.float("max", math.Inf(1))}, true
	for i := range bounds {
		if fixed = fixed && (!n.has(1+i) || n.in(1+i).IsConstant()); fixed && n.has(1+i) {
			bounds[i] = n.number(1 + i)
		}
	}
	if fixed && x.Type == expr.Float {
		return x.Clip(bounds[0], bounds[1])
	}
	if n.has(1) {
		x = x.Maximum(n.in(1))
	}
	if n.has(2) {
		x = x.Minimum(n.in(2))
	}
	return x
}

// mod takes the divisor's sign, or with fmod, the dividend's.
func mod(n *call) *value {
	a, b := n.in(0), n.in(1)
	quotient := a.Div(b)
	if a.Type == expr.Float {
		quotient = floor(abs(quotient)).Mul(sign(quotient))
	}
	rest := a.Sub(quotient.Mul(b))
	if n.flag("fmod") {
		return rest
	}
	return sign(rest).Mul(sign(b)).Less(a.Like(0)).Where(rest.Add(b), rest)
}

func pow(base, exponent *value) *value {
	fractional := func(x float64) bool { return x != math.Trunc(x) }
	if base.Type == expr.Int && (exponent.Type == expr.Int || exponent.IsConstant() && !slices.ContainsFunc(exponent.Numbers(), fractional)) {
		return base.Pow(exponent.Cast(expr.Int))
	}
	power, uniform := exponent.Uniform()
	if !uniform || base.IsConstant() || base.Type != expr.Float {
		return base.Cast(expr.Float).Pow(exponent.Cast(expr.Float)).Cast(base.Type)
	}
	switch base = base.Expand(exponent.Shape); power {
	case 1:
		return base
	case 2:
		return base.Mul(base)
	case 3:
		return base.Mul(base).Mul(base)
	case 0.5:
		return base.Sqrt()
	case -0.5:
		return base.Like(1).Div(base.Sqrt())
	}
	return base.Map("pow", nil, func(t replica.Tensor) replica.Tensor { return t.Pow(float32(power)) })
}
