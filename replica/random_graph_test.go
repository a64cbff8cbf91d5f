package replica_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/race"
	"github.com/polaunch/polaunch/replica"
)

// randomGraph wires 4×4 tensors at random over five layers. It has what tidy models lack: values and
// weights that skip layers, views of views, operands used twice, dead ops and outputs from the middle.
func randomGraph(rng *rand.Rand) *replica.Graph {
	type T = replica.Tensor
	g := replica.NewGraph()
	pool := tensors{g.Input("x", replica.Float32, 4, 4), g.Input("y", replica.Float32, 4, 4)}
	weights := tensors{g.Weight("a", replica.Normal(0.5), 4, 4), g.Weight("b", replica.Normal(0.5), 4, 4)}
	bias, index := g.Weight("bias", replica.Normal(0.5), 4), g.Constant(ints(1))
	window := replica.Window{Axes: dims(1), Sizes: dims(2)}
	ops := []func(x, y T) T{
		T.Add, T.Sub, T.Mul, T.MatMul, T.MatMulT, product,
		func(x, y T) T { return x.MatMul(y).Add(bias).ReLU() },
		func(x, y T) T { return x.Add(x.Tanh().MatMul(weights[0]).GELU().MatMulT(y.Tanh()).Add(bias)) },
		func(x, y T) T { return x.Transpose().MatMul(y.Transpose()) },
		func(x, y T) T { return x.Tanh().Add(x.Tanh()).Mul(y.Sigmoid()) },
		func(x, y T) T { return x.Add(y.Max(0)).Sub(x.Mean(1).Reshape(4, 1)) },
		func(x, y T) T { return x.Concat(0, y).Slice(0, 2, 6) },
		func(x, y T) T { return x.DynamicUpdate(index, y.DynamicSlice(index, window), window) },
		func(x, _ T) T { return x.Reshape(16).Reshape(4, 4) },
		func(x, _ T) T { return x.Transpose() },
		func(x, _ T) T { return x.Detach() },
		func(x, _ T) T { return x.Dropout(0.3) },
		func(x, _ T) T { return x.GELU().Softmax() },
		func(x, _ T) T { return x.Normalize(bias, bias, 0.1) },
		func(x, _ T) T { return x.Tanh().CrossReplicaSum(replica.Grouping{}) },
	}
	pick := func() T {
		if n := rng.IntN(6); n == 0 {
			return weights[rng.IntN(2)]
		} else if n == 1 {
			return pool[rng.IntN(len(pool))]
		}
		return pool[len(pool)-1-rng.IntN(2)]
	}
	for _, layer := range []string{"embed", "h0", "h1", "h2", "head"} {
		g.Layer(layer)
		for range rng.IntN(5) {
			pool = append(pool, ops[rng.IntN(len(ops))](pick(), pick()))
		}
	}
	g.Output("value", pool[rng.IntN(len(pool))])
	g.OutputGradient("gradient", pool[rng.IntN(len(pool))])
	g.Minimize(pool[len(pool)-1].Add(pick()).Tanh().Mul(weights[0]).Mean(), sgd(0.1))
	return g
}

func TestRandomGraphsKeepTheBitsUnderAnyOptions(t *testing.T) {
	graphs := 300
	if race.Enabled {
		graphs = 40
	}
	inputs := replica.Arrays{"x": floats(uniform(1, 7*2*16, -1, 1)...), "y": floats(uniform(2, 7*2*16, -1, 1)...)}
	for seed := range graphs {
		rng := rand.New(rand.NewPCG(uint64(seed), 0))
		g := randomGraph(rng)
		base := "replication_factor: 2, gradient_accumulation: 7, output_mode: all, stochastic_rounding: true, precision: " +
			[]string{"float32", "float32", "bfloat16", "mixed"}[seed%4]
		outcome := func(settings ...string) string {
			exe := attached(t, g, append(settings, base)...)
			defer exe.Close()
			run(t, exe, inputs)
			return fmt.Sprint(run(t, exe, inputs), digest(exe))
		}
		if mix := neutralMix(rng); outcome(mix...) != outcome("patterns: none") {
			t.Fatalf("graph %d differs with %s", seed, strings.Join(mix, ", "))
		}
	}
}

// The random graphs are too narrow for the assembly's tiles, and have no stacks of matrices.
func TestStackedProductsKeepTheBitsWhenFused(t *testing.T) {
	for _, width := range []int{32, 80, 21} {
		g := replica.NewGraph()
		x := g.Input("x", replica.Float32, 3, width, width)
		for _, layer := range []string{"embed", "h0", "h1", "h2", "head"} {
			g.Layer(layer)
			w := g.Weight(layer+".w", replica.Normal(0.1), 3, width, width)
			x = w.Add(x.MatMul(w).GELU().MatMulT(x)).Tanh()
			x = x.Mul(w.Transpose().MatMul(x))
			g.Output(layer, x)
		}
		g.Minimize(x.Mean(), sgd(0.1))
		inputs := replica.Arrays{"x": floats(uniform(1, 7*3*width*width, -1, 1)...)}
		outcome := func(settings ...string) string {
			exe := attached(t, g, append(settings, "gradient_accumulation: 7")...)
			defer exe.Close()
			return fmt.Sprint(run(t, exe, inputs), digest(exe))
		}
		want, rng := outcome("patterns: none"), rand.New(rand.NewPCG(uint64(width), 0))
		for _, settings := range [][]string{nil, neutralMix(rng), neutralMix(rng)} {
			if outcome(settings...) != want {
				t.Errorf("width %d differs with %v", width, settings)
			}
		}
	}
}
