package replica_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// evaluate returns f of one float32 input.
func evaluate(t *testing.T, settings string, f func(x replica.Tensor) replica.Tensor, values ...float32) ([]float32, error) {
	t.Helper()
	g := replica.NewGraph()
	g.Layer("only")
	g.Output("y", f(g.Input("x", replica.Float32, 1, len(values))).Named("y"))
	results, err := attached(t, g, settings).Run(t.Context(), replica.Arrays{"x": floats(values...)})
	if err != nil {
		return nil, err
	}
	return results.Outputs["y"].Float32, nil
}

func TestPrecisionDecidesWhereNumbersAreRounded(t *testing.T) {
	square := func(x replica.Tensor) replica.Tensor { return x.MatMulT(x) }
	triple := func(x replica.Tensor) replica.Tensor { return x.Scale(3) }
	const x = 1 + 1.0/4096 // rounds to 1 in both half types
	for _, c := range []struct {
		settings string
		f        func(replica.Tensor) replica.Tensor
		want     float32
	}{
		{"", square, x * x},
		{"precision: float16", triple, 3},
		{"precision: bfloat16", triple, 3},
		{"precision: mixed", square, 1},
		{"precision: mixed", triple, 3 * x},
		{"precision: mixed, deterministic: true", square, x * x},
		{"precision: mixed, op_precision: [matmul]", square, x * x},
		{"precision: float16, op_precision: [y]", triple, 3 * x},
		{"precision: float16, op_precision: [only]", triple, 3 * x},
		{"precision: float16, op_precision: [matmul]", triple, 3},
	} {
		got, err := evaluate(t, c.settings, c.f, x)
		must.Do(t, err)
		same(t, c.settings, got, c.want)
	}
}

// Once the running sum is 4096, a block of 32 terms that adds 0.5 is rounded away.
func TestHalfPartialsRoundAfterEachBlock(t *testing.T) {
	x := append([]float32{64}, make([]float32, 31)...)
	x = append(x, slices.Repeat([]float32{0.125}, 32*16)...)
	for settings, want := range map[string]float32{
		"precision: float16": 4104, "precision: float16, partials: half": 4096, "partials: half": 4104,
	} {
		got, err := evaluate(t, settings, func(x replica.Tensor) replica.Tensor { return x.MatMulT(x) }, x...)
		must.Do(t, err)
		same(t, settings, got, want)
	}
}

func TestStochasticRoundingOfActivationsIsUnbiased(t *testing.T) {
	const n, x = 40_000, 2048.5 // a quarter of the way from 2048 to 2050
	narrow := func(x replica.Tensor) replica.Tensor { return x.Cast(replica.Float16) }
	got, err := evaluate(t, "stochastic_rounding: true", narrow, slices.Repeat([]float32{x}, n)...)
	must.Do(t, err)
	up := 0.0
	for _, v := range got {
		if v != 2048 && v != 2050 {
			t.Fatalf("%v is no neighbour of %v", v, x)
		}
		up += float64(v-2048) / 2 / n
	}
	if math.Abs(up-0.25) > 0.01 {
		t.Errorf("a share of %v went up, want 0.25", up)
	}
}

func TestStochasticRoundingKeepsLearningAndReplicasEqual(t *testing.T) {
	const n, steps = 512, 100
	mean := func(settings string) float64 {
		g := replica.NewGraph()
		// A step of 1e-4 is a fifth of the distance from 1 to the float16 below it.
		g.Minimize(g.Weight("w", replica.Fill(1), n).Sum(), sgd(1e-4))
		exe := attached(t, g, "precision: float16, replication_factor: 3, batches_per_step: 100", settings)
		run(t, exe, nil)
		all, err := exe.WeightByReplica(t.Context(), "w")
		must.Do(t, err)
		same(t, "the other replicas", all.Float32[n:], slices.Repeat(all.Float32[:n], 2)...)
		sum := 0.0
		for _, v := range all.Float32[:n] {
			sum += float64(v)
		}
		return sum / n
	}
	if got := mean(""); got != 1 {
		t.Errorf("rounding to the nearest moved the weights to %v", got)
	}
	for _, sharded := range []string{"true", "false"} {
		if got := mean("stochastic_rounding: true, shard_optimizer: " + sharded); math.Abs(got-(1-steps*1e-4)) > 5e-4 {
			t.Errorf("the weights average %v, want %v", got, 1-steps*1e-4)
		}
	}
}

func TestFloatingPointExceptions(t *testing.T) {
	type T = replica.Tensor
	inverse := func(x T) T { return x.Graph().Scalar(1).Div(x) }
	narrow := func(x T) T { return x.Cast(replica.Float16) }
	for _, c := range []struct {
		flag string
		f    func(T) T
		x    float32
	}{
		{"inv", T.Sqrt, -1},
		{"div0", inverse, 0},
		{"div0", T.Log, 0},
		{"oflo", T.Exp, 100},
		{"oflo", narrow, 70000},
	} {
		others := slices.DeleteFunc([]string{"inv", "div0", "oflo"}, func(f string) bool { return f == c.flag })
		_, err := evaluate(t, "fp_exceptions: ["+strings.Join(others, ",")+"]", c.f, 1, c.x)
		must.Do(t, err)
		for _, on := range []string{c.flag, "true"} {
			_, err = evaluate(t, "fp_exceptions: "+on, c.f, 1, c.x)
			failsWith(t, err, "precision_test.go:", "op y on replica 0 at step 1", "exception "+c.flag)
			if fault.KindOf(err) != fault.Permanent {
				t.Errorf("%v is of kind %v", err, fault.KindOf(err))
			}
		}
	}
	saturated, _ := evaluate(t, "", narrow, 70000, -70000)
	same(t, "an overflow", saturated, 65504, -65504)
	if got, _ := evaluate(t, "fp_exceptions: nanoo", narrow, 70000); !math.IsNaN(float64(got[0])) {
		t.Errorf("with nanoo, an overflow gives %v", got)
	}
}

func TestATrapNamesTheReplicaThatHitIt(t *testing.T) {
	g := replica.NewGraph()
	g.Minimize(g.Input("x", replica.Float32).Sqrt().Mul(g.Weight("w", replica.Fill(1))), sgd(1))
	exe := attached(t, g, "fp_exceptions: true, replication_factor: 3, batches_per_step: 2")
	_, err := exe.Run(t.Context(), replica.Arrays{"x": floats(1, 1, 1, 1, 1, -1)})
	failsWith(t, err, "op sqrt on replica 2 at step 2")
}

func TestASaturatedGradientSkipsTheUpdateEverywhere(t *testing.T) {
	g, opt := replica.NewGraph(), sgd(0.125)
	opt.LossScaling = optimizer.AutoLossScaling
	x := g.Input("x", replica.Float32, 1, 1)
	g.Minimize(x.MatMul(g.Weight("w", replica.Fill(0), 1, 1)).Scale(0.25).Sum(), opt)
	exe := attached(t, g, "precision: mixed, replication_factor: 2, batches_per_step: 3")
	results := run(t, exe, replica.Arrays{"x": floats(1, 15, 1, 15, 1, 15)}) // only replica 1 overflows
	for step, u := range results.Updates {
		if u.LossScale != float32(int(65536)>>step) || u.Skipped != (step < 2) {
			t.Errorf("step %d: %+v", step, u)
		}
	}
	same(t, "w", weight(t, exe, "w"), -0.25)
}

func TestDeterministicRefusesAnAlgorithmThatIsNotCanonical(t *testing.T) {
	world, err := collective.Connect(context.Background(), collective.Config{
		Job: "test", Members: []collective.Member{{Host: "a", Ranks: 1}}, Algorithm: "ring",
	})
	must.Do(t, err)
	defer world.Close()
	device := replica.Device{Groups: []*collective.Group{world.Group(0)}}
	g := smallTransformer().training(adamw())
	failsWith(t, compiled(t, g, "deterministic: true").Attach(t.Context(), device), "deterministic:", "pairwise")
	failsWith(t, compiled(t, g, "replication_factor: 2").Attach(t.Context(), device), "for 2 replicas, and the job has 1")
}

func TestATrapInTheUpdateNamesTheWeight(t *testing.T) {
	noEpsilon := adamw()
	noEpsilon.Eps = new(0.0)
	for _, c := range []struct {
		opt            optimizer.Config
		x              float32
		settings, want string
	}{
		{noEpsilon, 0, "fp_exceptions: inv", "inv: an element of w"},
		{sgd(1e30), 1e30, "fp_exceptions: oflo", "oflo: an element of w"},
		{sgd(1e6), 1, "fp_exceptions: oflo, precision: float16", "oflo: a result is too large for its half type"},
	} {
		g := replica.NewGraph()
		g.Minimize(g.Input("x", replica.Float32).Mul(g.Weight("w", replica.Fill(1))), c.opt)
		_, err := attached(t, g, c.settings).Run(t.Context(), replica.Arrays{"x": floats(c.x)})
		failsWith(t, err, "the weight update on replica 0 at step 1", c.want)
	}
}
