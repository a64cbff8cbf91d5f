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
