package replica_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
)

type tensors = []replica.Tensor

// opCase is a function of weights drawn from 0.3 to 1.3, away from poles and kinks.
type opCase struct {
	shapes [][]int
	f      func(x tensors) replica.Tensor
}

func of(f func(x tensors) replica.Tensor, shapes ...[]int) opCase { return opCase{shapes, f} }

func dims(shape ...int) []int { return shape }

func constantInts(near replica.Tensor, shape []int, values ...int32) replica.Tensor {
	return near.Graph().Constant(replica.Array{Shape: shape, Int32: values})
}

func gradientCases() map[string]opCase {
	type T = replica.Tensor
	signs := func(x T) T { return x.Mul(x.Graph().Constant(floats(1, -1, 1, -1, -1))) }
	window := replica.Window{Axes: dims(0, 2), Sizes: dims(2, 3)}
	at := func(x T, offsets ...int32) T { return constantInts(x, dims(2), offsets...) }
	table := func(x T, seed uint64, shape ...int) T {
		return x.Graph().Constant(replica.Array{Shape: shape, Float32: uniform(seed+50, elements(shape), -1, 1)})
	}
	sliding := replica.Sliding{Size: dims(2, 3), Strides: dims(1, 2), Dilations: dims(2, 1), Before: dims(1, 1), After: dims(0, 2)}
	batchNorm := func(x tensors, n replica.BatchNorm) T {
		g := x[0].Graph()
		n.Gain, n.Bias, n.Epsilon = x[1], x[2], 0.1
		n.Mean, n.Variance = g.FrozenWeight("mean", replica.Fill(0.1), 5), g.FrozenWeight("variance", replica.Fill(0.9), 5)
		return x[0].BatchNorm(n)
	}
	cases := map[string]opCase{
		"scale":     of(func(x tensors) T { return x[0].Scale(-2.5) }, dims(3, 5)),
		"relu":      of(func(x tensors) T { return signs(x[0]).ReLU() }, dims(4, 5)),
		"gelu":      of(func(x tensors) T { return signs(x[0]).GELU() }, dims(4, 5)),
		"tanh":      of(func(x tensors) T { return signs(x[0]).Tanh() }, dims(4, 5)),
		"sigmoid":   of(func(x tensors) T { return signs(x[0]).Sigmoid() }, dims(4, 5)),
		"exp":       of(func(x tensors) T { return x[0].Exp() }, dims(19)),
		"log":       of(func(x tensors) T { return x[0].Log() }, dims(19)),
		"sqrt":      of(func(x tensors) T { return x[0].Sqrt() }, dims(19)),
		"cast":      of(func(x tensors) T { return x[0].Cast(replica.Float32) }, dims(3)),
		"dropout":   of(func(x tensors) T { return x[0].Dropout(0.4) }, dims(4, 9)),
		"softmax":   of(func(x tensors) T { return x[0].Softmax() }, dims(2, 3, 5)),
		"layernorm": of(func(x tensors) T { return x[0].Normalize(x[1], x[2], 1e-2) }, dims(2, 3, 7), dims(7), dims(7)),
		"attention": of(func(x tensors) T { return x[0].CausalAttention(2) }, dims(2, 5, 18)),
		"gather":    of(func(x tensors) T { return x[0].Gather(constantInts(x[0], dims(2, 2), 3, 0, 3, 1)) }, dims(5, 2, 3)),

		"exact gelu": of(func(x tensors) T { return signs(x[0]).ExactGELU() }, dims(4, 5)),
		"silu":       of(func(x tensors) T { return signs(x[0]).SiLU() }, dims(4, 5)),
		"hard swish": of(func(x tensors) T {
			return x[0].Mul(x[0].Graph().Constant(floats(2, -2, 11, -11, 1))).HardSwish().Scale(0.1)
		}, dims(4, 5)),
		"softplus": of(func(x tensors) T { return signs(x[0]).Softplus() }, dims(4, 5)),
		"clip":     of(func(x tensors) T { return signs(x[0]).Clip(-0.2, 2) }, dims(4, 5)),
		"sin":      of(func(x tensors) T { return x[0].Sin() }, dims(7)),
		"cos":      of(func(x tensors) T { return x[0].Cos() }, dims(7)),
		"erf":      of(func(x tensors) T { return x[0].Erf() }, dims(7)),
		"power":    of(func(x tensors) T { return x[0].Power(x[1]) }, dims(2, 3), dims(3)),
		"pow":      of(func(x tensors) T { return x[0].Pow(2.5) }, dims(7)),
		"floor":    of(func(x tensors) T { return x[0].Scale(0.5).Floor().Add(x[0]) }, dims(7)),
		"cumsum":   of(func(x tensors) T { return x[0].CumSum() }, dims(2, 4)),
		"maximum":  of(func(x tensors) T { return signs(x[0]).Maximum(x[1].Scale(0.1)) }, dims(4, 5), dims(5)),
		"minimum":  of(func(x tensors) T { return signs(x[0]).Minimum(x[1].Scale(0.1)) }, dims(4, 5), dims(5)),
		"where":    of(func(x tensors) T { return constantInts(x[0], dims(2, 1), 0, 1).Where(x[0], x[1]) }, dims(2, 3), dims(3)),
		"rms norm": of(func(x tensors) T { return x[0].RMSNormalize(x[1], 1e-2) }, dims(2, 3, 7), dims(7)),
		"rotary":   of(func(x tensors) T { return x[0].Rotary(table(x[0], 1, 3, 4), table(x[0], 2, 3, 4)) }, dims(2, 3, 2, 4)),

		"masked attention": of(func(x tensors) T {
			return x[0].Attention(x[1], x[2], replica.Attention{Scale: 0.7, Mask: table(x[0], 1, 2, 1, 1, 4), Dropout: 0.3})
		}, dims(2, 3, 4, 2), dims(2, 4, 2, 2), dims(2, 4, 2, 3)),
		"causal attention to more keys": of(func(x tensors) T {
			return x[0].Attention(x[1], x[2], replica.Attention{Scale: 2, Causal: true})
		}, dims(1, 3, 2, 2), dims(1, 5, 1, 2), dims(1, 5, 1, 2)),

		"conv":           of(func(x tensors) T { return x[0].Conv(x[1], x[2], sliding, 1).Scale(0.2) }, dims(4, 5, 2, 2), dims(3, 2, 2, 3), dims(3)),
		"conv in groups": of(func(x tensors) T { return x[0].Conv(x[1], T{}, sliding, 2).Scale(0.2) }, dims(4, 5, 1, 4), dims(6, 2, 2, 3)),
		"conv depthwise": of(func(x tensors) T { return x[0].Conv(x[1], x[2], sliding, 3).Scale(0.2) }, dims(4, 5, 2, 3), dims(3, 1, 2, 3), dims(3)),
		"max pool":       of(func(x tensors) T { return x[0].Scale(0.05).Add(table(x[0], 3, 4, 5, 2).Scale(2)).MaxPool(sliding) }, dims(4, 5, 2)),
		"average pool":   of(func(x tensors) T { return x[0].AveragePool(sliding, false).Add(x[0].AveragePool(sliding, true)) }, dims(4, 5, 2)),
		"batch norm":     of(func(x tensors) T { return batchNorm(x, replica.BatchNorm{}) }, dims(2, 3, 5), dims(5), dims(5)),
		"batch norm, fixed, with relu": of(func(x tensors) T {
			return batchNorm(tensors{signs(x[0]).Scale(4), x[1].Add(x[0].Graph().Scalar(1)), x[2]}, replica.BatchNorm{Fixed: true, ReLU: true}).Scale(0.1)
		}, dims(2, 3, 5), dims(5), dims(5)),

		"matmul":            of(func(x tensors) T { return x[0].MatMul(x[1]) }, dims(3, 4), dims(4, 5)),
		"matmul of rows":    of(func(x tensors) T { return x[0].MatMulT(x[1]) }, dims(2, 3, 4), dims(5, 4)),
		"matmul batched":    of(func(x tensors) T { return x[0].MatMulT(x[1]) }, dims(2, 3, 4), dims(2, 5, 4)),
		"matmul broadcast":  of(func(x tensors) T { return x[0].MatMul(x[1]) }, dims(2, 1, 3, 4), dims(3, 4, 2)),
		"matmul transposes": of(func(x tensors) T { return x[0].Transpose().MatMul(x[1].Transpose()) }, dims(2, 4, 3), dims(2, 5, 4)),
		"matmul of vectors": of(func(x tensors) T { return x[0].MatMul(x[1]).MatMulT(x[1]) }, dims(1, 4), dims(4, 1)),
		"matmul by itself":  of(func(x tensors) T { return x[0].MatMul(x[0]) }, dims(3, 3)),
		"matmul fused":      of(func(x tensors) T { return x[0].MatMul(signs(x[1])).Add(signs(x[2])).ReLU() }, dims(3, 4), dims(4, 5), dims(5)),

		"reshape":   of(func(x tensors) T { return x[0].Reshape(-1, 2) }, dims(3, 4)),
		"transpose": of(func(x tensors) T { return x[0].Transpose(2, 0, 1) }, dims(2, 3, 4)),
		"broadcast": of(func(x tensors) T { return x[0].Broadcast(2, 3, 4) }, dims(3, 1)),
		"concat":    of(func(x tensors) T { return x[0].Concat(1, x[1], x[0]) }, dims(2, 3, 2), dims(2, 1, 2)),
		"slice":     of(func(x tensors) T { return x[0].Slice(1, 1, 3).Add(x[0].Slice(1, 2, 4)) }, dims(3, 4)),
		"dynamic slice": of(func(x tensors) T {
			y := x[0].Tanh()
			return y.DynamicSlice(at(y, 1, 0), window).Mul(y.DynamicSlice(at(y, 0, 1), window)).Add(y.Mean())
		}, dims(3, 2, 4)),
		"dynamic update": of(func(x tensors) T { return x[0].DynamicUpdate(at(x[0], 1, 1), x[1], window) }, dims(3, 2, 4), dims(2, 2, 3)),
		"init": of(func(x tensors) T {
			return x[0].Graph().Zeros(replica.Float32, 3, 2, 4).DynamicUpdate(at(x[0], 0, 1), x[0], window)
		}, dims(2, 2, 3)),

		"cross entropy":        of(func(x tensors) T { return x[0].CrossEntropy(constantInts(x[0], dims(2, 2), 0, 4, 2, 2)) }, dims(2, 2, 5)),
		"mean cross entropy":   of(func(x tensors) T { return x[0].CrossEntropy(constantInts(x[0], dims(3), 0, 4, 2)).Mean() }, dims(3, 5)),
		"binary cross entropy": of(func(x tensors) T { return x[0].BinaryCrossEntropy(x[1].Scale(0.5)) }, dims(7), dims(7)),
		"squared error":        of(func(x tensors) T { return x[0].SquaredError(x[1]) }, dims(2, 3), dims(2, 3)),
		"cross-replica sum":    of(func(x tensors) T { return x[0].CrossReplicaSum(replica.Grouping{}) }, dims(5)),
		"custom":               of(func(x tensors) T { return product(x[0], x[1]) }, dims(6), dims(6)),
	}
	for name, op := range map[string]func(T, T) T{"add": T.Add, "sub": T.Sub, "mul": T.Mul, "div": T.Div} {
		for _, pair := range [][2][]int{{{3, 9}, {3, 9}}, {{3, 9}, {9}}, {{9}, {3, 9}}, {{2, 1, 4}, {3, 1}}, {{5}, {}}} {
			cases[fmt.Sprint(name, pair)] = of(func(x tensors) T { return op(x[0], x[1]) }, pair[0], pair[1])
		}
	}
	for name, op := range map[string]func(T, ...int) T{"sum": T.Sum, "mean": T.Mean, "max": T.Max} {
		for _, axes := range [][]int{nil, {0}, {1}, {-1}, {0, 2}} {
			cases[fmt.Sprint(name, axes)] = of(func(x tensors) T { return op(x[0], axes...) }, dims(2, 3, 4))
		}
	}
	return cases
}

// product is x×y as a custom op.
func product(x, y replica.Tensor) replica.Tensor {
	return x.Graph().Custom(productOp(), tensors{x, y}, replica.Spec{DType: replica.Float32, Shape: x.Shape()})[0]
}

func productOp() replica.CustomOp {
	return replica.CustomOp{
		Name: "product",
		Forward: func(_ context.Context, c *replica.Call) error {
			for i := range c.Outputs[0].Float32 {
				c.Outputs[0].Float32[i] = c.Inputs[0].Float32[i] * c.Inputs[1].Float32[i]
			}
			return nil
		},
		Gradient: func(_ context.Context, c *replica.Call) error {
			for i, dy := range c.OutputGradients[0].Float32 {
				c.InputGradients[0].Float32[i] = dy * c.Inputs[1].Float32[i]
				c.InputGradients[1].Float32[i] = dy * c.Inputs[0].Float32[i]
			}
			return nil
		},
	}
}

// graph returns a graph whose loss weighs each element of the result differently, and its first weights.
func (c opCase) graph() (*replica.Graph, replica.Arrays) {
	g, start := replica.NewGraph(), replica.Arrays{}
	var x tensors
	for i, shape := range c.shapes {
		name := fmt.Sprint("x", i)
		start[name] = floats(uniform(uint64(i+1), elements(shape), 0.3, 1.3)...)
		x = append(x, g.Weight(name, replica.Fill(0), shape...))
	}
	y := c.f(x)
	weights := g.Constant(replica.Array{Shape: y.Shape(), Float32: uniform(99, elements(y.Shape()), -1, 1)})
	g.Minimize(y.Mul(weights).Sum(), sgd(1))
	return g, start
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	const h = 2e-3
	for name, c := range gradientCases() {
		for _, patterns := range []string{"none", "all"} {
			t.Run(name+"/"+patterns, func(t *testing.T) {
				g, start := c.graph()
				exe := attached(t, g, "patterns: "+patterns)
				loss := func() float64 {
					exe.SetStep(0)
					must.Do(t, exe.SetWeights(start))
					return float64(run(t, exe, nil).Loss[0])
				}
				for name, x := range start {
					loss()
					stepped := weight(t, exe, name) // at a rate of 1, the step is the gradient
					for i, middle := range slices.Clone(x.Float32) {
						x.Float32[i] = middle + h
						above := loss()
						x.Float32[i] = middle - h
						below := loss()
						x.Float32[i] = middle
						if got, want := float64(middle-stepped[i]), (above-below)/(2*h); !near(got, want, 3e-3) {
							t.Fatalf("%s[%d]: the gradient is %g, and the difference %g\n%s", name, i, got, want, exe.IR())
						}
					}
				}
			})
		}
	}
}

func TestEveryOpTrainsInHalfPrecision(t *testing.T) {
	for name, c := range gradientCases() {
		t.Run(name, func(t *testing.T) {
			step := func(precision string) []float32 {
				g, start := c.graph()
				exe := attached(t, g, "fp_exceptions: true, precision: "+precision)
				must.Do(t, exe.SetWeights(start))
				run(t, exe, nil)
				return weight(t, exe, "x0")
			}
			want := step("float32")
			for _, precision := range []string{"float16", "mixed"} {
				for i, got := range step(precision) {
					if !near(float64(got), float64(want[i]), 2e-2) {
						t.Fatalf("%s: x0[%d] is %g, and %g in float32", precision, i, got, want[i])
					}
				}
			}
		})
	}
}

func TestDetachStopsTheGradient(t *testing.T) {
	g := replica.NewGraph()
	w := g.Weight("w", replica.Fill(3))
	g.Weight("unused", replica.Fill(5))
	g.Minimize(w.Mul(w.Detach()), sgd(0.5))
	exe := attached(t, g, "gradient_accumulation: 2")
	run(t, exe, nil)
	same(t, "w", weight(t, exe, "w"), 1.5)
	same(t, "the unused weight", weight(t, exe, "unused"), 5)
}

func TestAnInputsGradientComesBackUnscaledForEveryMicroBatch(t *testing.T) {
	g := replica.NewGraph()
	x, idle := g.Input("x", replica.Float32, 2), g.Input("idle", replica.Float32)
	g.OutputGradient("dx", x)
	g.OutputGradient("didle", idle)
	opt := sgd(0)
	opt.LossScaling = 128
	g.Minimize(x.Mul(x).Mul(g.Weight("w", replica.Fill(3), 2)).Mean(), opt)
	results := run(t, attached(t, g, "gradient_accumulation: 2"), replica.Arrays{"x": floats(1, 2, 3, 4), "idle": floats(1, 1)})
	same(t, "dx", results.Outputs["dx"].Float32, 3, 6, 9, 12)
	same(t, "didle", results.Outputs["didle"].Float32, 0, 0)
}

func TestThePowerZeroHasNoSlopeEvenAtZero(t *testing.T) {
	g := replica.NewGraph()
	w := g.Weight("w", replica.Values(-2, 0, 3), 3)
	g.OutputGradient("dw", w)
	g.Minimize(w.Pow(0).Add(w).Sum(), sgd(1))
	same(t, "dw", run(t, attached(t, g), nil).Outputs["dw"].Float32, 1, 1, 1)
}

func TestAPowerOfZeroHasFiniteSlopes(t *testing.T) {
	g := replica.NewGraph()
	base, exponent := g.Weight("base", replica.Values(0, 0, 0), 3), g.Weight("exponent", replica.Values(0, 1, 2), 3)
	g.OutputGradient("dbase", base)
	g.OutputGradient("dexponent", exponent)
	g.Minimize(base.Power(exponent).Sum(), sgd(1))
	outputs := run(t, attached(t, g), nil).Outputs
	same(t, "dbase", outputs["dbase"].Float32, 0, 1, 0)
	same(t, "dexponent", outputs["dexponent"].Float32, 0, 0, 0)
}
