package kernel

import "math"

// ReLU sets y = max(x, 0), keeping NaNs.
func (s Set) ReLU(y, x []float32) {
	for i := vecReLU(s, y, x); i < len(y); i++ {
		y[i] = relu(x[i])
	}
}

// ReLUGrad sets dx = dy where y > 0, else 0. y is ReLU's output, or its input.
func (s Set) ReLUGrad(dx, dy, y []float32) {
	for i := vecReLUGrad(s, dx, dy, y); i < len(dx); i++ {
		if y[i] > 0 {
			dx[i] = dy[i]
		} else {
			dx[i] = 0
		}
	}
}

// Exp sets y = e^x, within 2 units in the last place. Below x = -86.5 it gives
// 0, so it never gives a denormal.
func (s Set) Exp(y, x []float32) {
	for i := vecExp(s, y, x); i < len(y); i++ {
		y[i] = exp(x[i])
	}
}

// Sigmoid sets y = 1/(1 + e^-x).
func (s Set) Sigmoid(y, x []float32) {
	for i := vecSigmoid(s, y, x); i < len(y); i++ {
		y[i] = 1 / (1 + exp(-x[i]))
	}
}

// SigmoidGrad sets dx = dy * y(1 - y), where y is Sigmoid's output.
func (s Set) SigmoidGrad(dx, dy, y []float32) {
	for i := vecSigmoidGrad(s, dx, dy, y); i < len(dx); i++ {
		dx[i] = dy[i] * (y[i] * (1 - y[i]))
	}
}

// Tanh sets y = tanh x.
func (s Set) Tanh(y, x []float32) {
	for i := vecTanh(s, y, x); i < len(y); i++ {
		y[i] = tanh(x[i])
	}
}

// TanhGrad sets dx = dy * (1 - y²), where y is Tanh's output.
func (s Set) TanhGrad(dx, dy, y []float32) {
	for i := vecTanhGrad(s, dx, dy, y); i < len(dx); i++ {
		dx[i] = dy[i] * (1 - float32(y[i]*y[i]))
	}
}

// GPT-2's GELU is x/2 * (1 + tanh u), with u = √(2/π)(x + 0.044715x³). That
// equals x * sigmoid(2u), which is cheaper and does not cancel for negative x.
const (
	geluLinear = 1.5957691216057308 // 2√(2/π)
	geluCubic  = geluLinear * 0.044715
)

// GELU sets y to the tanh approximation of the GELU of x, as GPT-2 uses it.
func (s Set) GELU(y, x []float32) {
	for i := vecGELU(s, y, x); i < len(y); i++ {
		y[i] = x[i] / geluDivisor(x[i])
	}
}

// GELUGrad sets dx = dy * GELU'(x), where x is GELU's input.
func (s Set) GELUGrad(dx, dy, x []float32) {
	for i := vecGELUGrad(s, dx, dy, x); i < len(dx); i++ {
		dx[i] = dy[i] * geluSlope(x[i], 1/geluDivisor(x[i]))
	}
}

// GELUWithSlope sets slope = GELU'(x) and y = GELU(x), from one exponential. Only slope may be x.
func (s Set) GELUWithSlope(slope, y, x []float32) {
	for i := vecGELUWithSlope(s, slope, y, x); i < len(slope); i++ {
		divisor := geluDivisor(x[i])
		y[i], slope[i] = x[i]/divisor, geluSlope(x[i], 1/divisor)
	}
}

func geluSlope(x, gate float32) float32 {
	return mulAdd(gate*(1-gate), x*mulAdd(x*x, 3*geluCubic, geluLinear), gate)
}

func geluDivisor(x float32) float32 {
	return 1 + exp(x*mulAdd(x*x, -geluCubic, -geluLinear))
}

func relu(x float32) float32 {
	if x < 0 {
		return 0
	}
	return x
}

// mulAdd returns a*b + c with two roundings.
func mulAdd(a, b, c float32) float32 { return float32(a*b) + c }

// exp computes 2^n * e^r with |r| <= ln(2)/2. Here and in tanh the
// coefficients are those of the Cephes library.
func exp(x float32) float32 {
	if x < -86.5 {
		return 0
	}
	x = float32(min(x, 89))
	// Adding 1.5 * 2^23 leaves n, rounded, in the low bits; 126 more makes
	// them the exponent field of 2^(n-1), which is finite even when n is 128.
	const shifter = 0x1.8p23 + 126
	shifted := mulAdd(x, math.Log2E, shifter)
	n := shifted - shifter
	r := mulAdd(n, 2.12194440e-4, mulAdd(n, -0.693359375, x))
	p := mulAdd(r, 2*1.9875691500e-4, 2*1.3981999507e-3)
	p = mulAdd(p, r, 2*8.3334519073e-3)
	p = mulAdd(p, r, 2*4.1665795894e-2)
	p = mulAdd(p, r, 2*1.6666665459e-1)
	p = mulAdd(p, r, 1)
	p = mulAdd(p, r, 2)
	p = mulAdd(p, r, 2)
	return float32(p * math.Float32frombits(math.Float32bits(shifted)<<23))
}

func tanh(x float32) float32 {
	a := abs(x)
	if a < 0.625 {
		z := a * a
		p := mulAdd(z, -5.70498872745e-3, 2.06390887954e-2)
		p = mulAdd(p, z, -5.37397155531e-2)
		p = mulAdd(p, z, 1.33314422036e-1)
		p = mulAdd(p, z, -3.33332819422e-1)
		return withSign(mulAdd(p*z, a, a), x)
	}
	return withSign(1-2/(1+exp(a+a)), x)
}
