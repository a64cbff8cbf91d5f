package kernel

import (
	"math"
	"slices"
	"testing"
)

// These tests hold the best set to float64 arithmetic. The twin tests extend
// that to the others.

func sigmoid64(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func gelu64(x float64) float64 {
	return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
}

func derivative(f func(float64) float64) func(float64) float64 {
	return func(x float64) float64 { return (f(x+1e-6) - f(x-1e-6)) / 2e-6 }
}

func TestActivationsAreAccurate(t *testing.T) {
	const n, ulp = 20000, 0x1p-23
	s, ones := Best(), slices.Repeat([]float32{1}, n)
	for _, c := range []struct {
		name                      string
		f                         func(y, x []float32)
		want                      func(float64) float64
		reach, absolute, relative float64
	}{
		{"Exp", s.Exp, math.Exp, 86.5, 0, 2 * ulp},
		{"Tanh", s.Tanh, math.Tanh, 10, 0, 2 * ulp},
		{"small Tanh", s.Tanh, math.Tanh, 1e-3, 0, ulp},
		{"Sigmoid", s.Sigmoid, sigmoid64, 80, 0, 3 * ulp},
		{"GELU", s.GELU, gelu64, 12, 3e-8, 3 * ulp},
		{"GELUGrad", func(y, x []float32) { s.GELUGrad(y, ones, x) }, derivative(gelu64), 12, 3e-6, 0},
		{"TanhGrad", func(y, x []float32) { s.Tanh(y, x); s.TanhGrad(y, ones, y) }, derivative(math.Tanh), 12, 3e-7, 0},
		{"SigmoidGrad", func(y, x []float32) { s.Sigmoid(y, x); s.SigmoidGrad(y, ones, y) }, derivative(sigmoid64), 20, 2e-7, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			x, y := numbers(1, n), make([]float32, n)
			s.Scale(x, x, float32(c.reach/4))
			c.f(y, x)
			for i, v := range x {
				within(t, v, y[i], c.want(float64(v)), c.absolute, c.relative)
			}
		})
	}
}

func TestActivationsAtTheEnds(t *testing.T) {
	x, y := []float32{-inf, -200, 0, 200, inf, nan}, make([]float32, 6)
	Go.Exp(y, x)
	sameBits(t, "Exp", y, []float32{0, 0, 1, inf, inf, nan})
	Go.Sigmoid(y, x)
	sameBits(t, "Sigmoid", y, []float32{0, 0, 0.5, 1, 1, nan})
	Go.Tanh(y, x)
	sameBits(t, "Tanh", y, []float32{-1, -1, 0, 1, 1, nan})
	Go.GELU(y, x)
	sameBits(t, "GELU", y[1:], []float32{withSign(0, -1), 0, 200, inf, nan})
	within(t, "the largest power", exp(88.72), math.Exp(float64(float32(88.72))), 0, 0x1p-22)
}

func TestScans(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set) {
		for at := range 35 {
			x := numbers(1, 35)
			x[at] = -9
			sameBits(t, "MaxAbs and Greatest", []float32{s.MaxAbs(x), s.Greatest(x)}, []float32{9, slices.Max(x)})
			for _, v := range []float32{nan, -inf, math.MaxFloat32} {
				if x[at] = v; s.Finite(x) != (v == math.MaxFloat32) {
					t.Errorf("Finite is wrong with %g at %d", v, at)
				}
			}
		}
	})
}

func TestBlockSquares(t *testing.T) {
	sums := make([]float32, 3)
	Best().BlockSquares(sums, slices.Repeat([]float32{-2}, 2*SquaresBlock+3))
	sameBits(t, "sums", sums, []float32{4 * SquaresBlock, 4 * SquaresBlock, 12})
}

func TestOptimizersFollowTheirFormulas(t *testing.T) {
	const w, g, m, v, b = 1.5, -0.75, 0.25, 0.5, -0.125
	const u = 0.5*g + 0.01*w
	check := func(name string, run func(x *operands), want ...float64) {
		x := operands{{w}, {g}, {m}, {v}, {b}}
		run(&x)
		for i := range want {
			within(t, name, x[i][0], want[i], 1e-8, 3e-7)
		}
	}
	check("plain SGD", func(x *operands) { Go.SGD(x[0], x[1], nil, testSGD) }, w-0.1*u)

	const velocity = 0.9*m + 0.8*u
	check("SGD", func(x *operands) { Go.SGD(x[0], x[1], x[2], testSGD) }, w-0.1*u-0.09*velocity, g, velocity)

	const first, second = 0.9*m + 0.1*u, 0.999*v + 0.001*u*u
	y := 0.003*first/(7*math.Sqrt(second)+1e-4) + 0.02*w
	check("Adam", func(x *operands) { Go.Adam(x[0], x[1], x[2], x[3], testAdam) }, w-y, g, first, second)
	check("AdamDirection", func(x *operands) { Go.AdamDirection(x[1], x[0], x[1], x[2], x[3], testAdam) }, w, y, first, second)

	const square, mean = 0.99*v + 0.02*u*u, 0.99*m + 0.02*u
	step := 0.9*b + 0.3*u/(math.Sqrt(square-mean*mean+1e-3)+1e-4)
	check("RMSProp", func(x *operands) { Go.RMSProp(x[0], x[1], x[3], x[2], x[4], testRMSProp) }, w-0.1*step, g, mean, square, step)
	step = 0.3 * u / (math.Sqrt(square+1e-3) + 1e-4)
	check("plain RMSProp", func(x *operands) { Go.RMSProp(x[0], x[1], x[3], nil, nil, testRMSProp) }, w-0.1*step, g, m, square)
}

func TestIdleStateEndsAtZeroNotAtADenormal(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set) {
		x, zeros := newOperands(numbers, 19), make([]float32, 19)
		s.Mul(x[2], x[2], x[2])
		for range 1000 {
			s.Adam(x[0], zeros, x[1], x[2], Adam{GradScale: 1, Beta1: 0.9, Beta2: 0.9, RootScale: 1, Eps: 1e-8})
			s.SGD(x[0], zeros, x[3], SGD{GradScale: 1, Momentum: 0.9})
		}
		for _, state := range x[1:4] {
			sameBits(t, "state", state, zeros)
		}
	})
}
