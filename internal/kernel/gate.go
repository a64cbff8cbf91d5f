package kernel

import "math"

// The activations that multiply x by a gate from 0 to 1, and the clip from which hard gates are made.

// SiLU sets y = x * sigmoid(x).
func (s Set) SiLU(y, x []float32) {
	for i := vecSiLU(s, y, x); i < len(y); i++ {
		y[i] = x[i] / (1 + exp(-x[i]))
	}
}

// SiLUGrad sets dx = dy * SiLU'(x).
func (s Set) SiLUGrad(dx, dy, x []float32) {
	for i := vecSiLUGrad(s, dx, dy, x); i < len(dx); i++ {
		gate := 1 / (1 + exp(-x[i]))
		dx[i] = dy[i] * mulAdd(gate*(1-gate), x[i], gate)
	}
}

// ExactGELU sets y = x * Φ(x), where Φ is the normal distribution function.
func (s Set) ExactGELU(y, x []float32) {
	for i := vecExactGELU(s, y, x); i < len(y); i++ {
		y[i] = x[i] * normalCDF(x[i], bell(x[i]))
	}
}

// ExactGELUGrad sets dx = dy * ExactGELU'(x).
func (s Set) ExactGELUGrad(dx, dy, x []float32) {
	for i := vecExactGELUGrad(s, dx, dy, x); i < len(dx); i++ {
		b := bell(x[i])
		dx[i] = dy[i] * mulAdd(x[i]*b, 1/math.Sqrt2/math.SqrtPi, normalCDF(x[i], b))
	}
}

// bell is e^(-x²/2), and 0 where products with it could become denormal.
func bell(x float32) float32 {
	power := float32(x * x * -0.5)
	if power < -64 {
		return 0
	}
	return exp(power)
}

// normalCDF is formula 7.1.26 of Abramowitz and Stegun, whose error is below 1e-7.
func normalCDF(x, bell float32) float32 {
	t := 1 / mulAdd(0.2316419, abs(x), 1)
	p := mulAdd(0.5307027145, t, -0.7265760135)
	p = mulAdd(p, t, 0.7107068705)
	p = mulAdd(p, t, -0.142248368)
	p = mulAdd(p, t, 0.127414796)
	tail := float32(p * t * bell)
	if x < 0 {
		return tail
	}
	return 1 - tail
}

// HardSwish sets y = x * clip(x + 3, 0, 6) / 6.
func (s Set) HardSwish(y, x []float32) {
	for i := vecHardSwish(s, y, x); i < len(y); i++ {
		y[i] = x[i] * clip(x[i]+3, 0, 6) * (1.0 / 6)
	}
}

// HardSwishGrad sets dx = dy * HardSwish'(x).
func (s Set) HardSwishGrad(dx, dy, x []float32) {
	for i := vecHardSwishGrad(s, dx, dy, x); i < len(dx); i++ {
		switch {
		case x[i] >= 3:
			dx[i] = dy[i]
		case x[i] > -3:
			dx[i] = dy[i] * mulAdd(1.0/3, x[i], 0.5)
		default:
			dx[i] = 0
		}
	}
}

// Clip sets y = min(max(x, low), high), keeping NaNs.
func (s Set) Clip(y, x []float32, low, high float32) {
	for i := vecClip(s, y, x, low, high); i < len(y); i++ {
		y[i] = clip(x[i], low, high)
	}
}

// ClipGrad sets dx = dy where low < x < high, else 0.
func (s Set) ClipGrad(dx, dy, x []float32, low, high float32) {
	for i := vecClipGrad(s, dx, dy, x, low, high); i < len(dx); i++ {
		if low < x[i] && x[i] < high {
			dx[i] = dy[i]
		} else {
			dx[i] = 0
		}
	}
}

func clip(x, low, high float32) float32 {
	if x < low {
		x = low
	}
	if x > high {
		return high
	}
	return x
}
