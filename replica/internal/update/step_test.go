package update

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/race"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

func constant(x float32) func([]float32, int, int, int, int) {
	return func(g []float32, _, _, _, _ int) {
		for i := range g {
			g[i] = x
		}
	}
}

func mean(values []float32) float64 {
	var sum float64
	for _, x := range values {
		sum += float64(x)
	}
	return sum / float64(len(values))
}

func TestEquivalentForms(t *testing.T) {
	const sgd = `type: sgd, lr: 0.05, momentum: 0.9, dampening: 0.3, weight_decay: 0.01`
	for _, c := range []struct {
		base, extra string
		tolerance   float64
	}{
		{sgd, `combined_accumulator: true`, 1e-6},
		{sgd, `combined_accumulator: true, loss_scaling: 100, velocity_scaling: 3`, 1e-6},
		{sgd, `combined_accumulator: true, velocity_type: float16`, 1e-3},
		{sgd, `velocity_scaling: 64`, 0},
		{sgd, `velocity_type: float16`, 1e-3},
		{`type: adamw, max_grad_norm: 0.2`, `loss_scaling: 1024`, 0},
		{`type: adamw`, `loss_scaling: auto`, 0},
		{`type: adamw, eps: 1e-4`, `accumulator_type: float16`, 1e-3},
		{`type: adamw`, `first_moment_type: float16, second_moment_type: float16`, 1e-3},
	} {
		t.Run(c.extra, func(t *testing.T) {
			var results [][]float32
			for _, text := range []string{c.base, c.base + ", " + c.extra} {
				j := startJob(t, Config{Optimizer: parse(t, "{"+text+"}"), Tensors: tensorsOf(700, 3), Replicas: 3, MicroBatches: 3}, 1)
				defer j.close()
				j.run(20)
				results = append(results, j.weights(1))
			}
			within(t, "weights", results[1], results[0], c.tolerance)
			if strings.Contains(c.extra, "float16") && slices.Equal(results[0], results[1]) {
				t.Error("float16 changed nothing")
			}
		})
	}
}

func TestSmallGradientsSurviveFloat16State(t *testing.T) {
	for text, want := range map[string]float64{
		`{type: adam, lr: 0.01, second_moment_type: float16}`:                                   -0.1,
		`{type: sgd, lr: 1, momentum: 0.5, velocity_type: float16, velocity_scaling: 4096}`:     -18.002e-4,
		`{type: sgd, lr: 1, momentum: 0.5, velocity_type: float16, combined_accumulator: true}`: -18.002e-4,
	} {
		j := startJob(t, Config{Optimizer: parse(t, text), Tensors: tensorsOf(1)}, 1)
		j.setWeights(0, []float32{0})
		j.gradient = constant(1e-4) // whose square is below the least float16
		j.run(10)
		within(t, text, j.weights(0), []float64{want}, -want/100)
		j.close()
	}
}

func TestSummedMicroBatches(t *testing.T) {
	j := startJob(t, Config{Optimizer: parse(t, `{type: sgd, lr: 1}`), Tensors: tensorsOf(1), Replicas: 2, MicroBatches: 4, SumMicroBatches: true}, 1)
	defer j.close()
	j.setWeights(0, []float32{0})
	j.gradient = constant(1)
	j.run(1)
	sameBits(t, "weights", j.weights(0), []float32{-4})
}

func TestStochasticRoundingLearnsWhereNearestStalls(t *testing.T) {
	for _, stochastic := range []bool{false, true} {
		tensors := []Tensor{{Name: "w", Len: 4000, Half: kernel.Float16}}
		j := startJob(t, Config{Optimizer: parse(t, `{type: sgd, lr: 1}`), Tensors: tensors, Replicas: 3, StochasticRounding: stochastic}, 1)
		defer j.close()
		j.setWeights(0, slices.Repeat([]float32{1.5}, 4000))
		j.gradient = constant(1e-4) // a tenth of the spacing
		j.run(100)
		want := map[bool]float64{false: 1.5, true: 1.49}[stochastic]
		if got := mean(j.weights(0)); math.Abs(got-want) > 2e-4 {
			t.Errorf("stochastic %v: the weights average %v, want %v", stochastic, got, want)
		}
		rounded := j.weights(0)
		kernel.Go.Round(rounded, rounded, kernel.Rounding{Format: kernel.Float16})
		sameBits(t, "another replica's weights", j.weights(2), rounded)
	}
}

func TestWeightOverflow(t *testing.T) {
	for _, nan := range []bool{false, true} {
		tensors := []Tensor{{Name: "w", Len: 1, Half: kernel.Float16}}
		j := startJob(t, Config{Optimizer: parse(t, `{type: sgd, lr: 1}`), Tensors: tensors, NaNOnOverflow: nan}, 1)
		defer j.close()
		j.gradient = constant(-1e6)
		result, w := j.run(1)[0], j.weights(0)[0]
		if !result.Overflowed || nan != math.IsNaN(float64(w)) || !nan && w != 65504 {
			t.Errorf("NaN mode %v: got %+v and a weight of %v", nan, result, w)
		}
	}
}

func TestAutomaticLossScaling(t *testing.T) {
	inf := float32(math.Inf(1))
	for name, spoil := range map[string]func(j *job){
		"flag": func(j *job) { j.overflow = func(_, rank int) bool { return rank == 2 } },
		"saturated accumulator": func(j *job) {
			j.gradient = func(g []float32, _, _, _, rank int) { g[0] = float32(2 * (rank % 2)) }
		},
		"infinity": func(j *job) { j.gradient = func(g []float32, _, _, _, _ int) { g[len(g)-1] = inf } },
		"NaN":      func(j *job) { j.gradient = func(g []float32, _, _, _, _ int) { g[0] = inf * 0 } },
	} {
		t.Run(name, func(t *testing.T) {
			o := parse(t, `{type: adam, loss_scaling: auto}`)
			if name == "saturated accumulator" {
				o.AccumulatorType = "float16"
			}
			j := startJob(t, Config{Optimizer: o, Tensors: tensorsOf(1000), Replicas: 3, Shard: true}, 1)
			defer j.close()
			j.run(2)
			weights, state := j.weights(0), j.state()
			spoil(j)
			for rank, result := range j.run(1) {
				if c := j.replicas[rank].Counters(); !result.Skipped || c != (Counters{Updates: 2, LossScale: 32768}) {
					t.Errorf("rank %d: %+v with %+v, want a skipped step and half the scale", rank, result, c)
				}
				sameBits(t, "weights", j.weights(rank), weights)
			}
			sameBits(t, "state", j.state()["a.exp_avg"], state["a.exp_avg"])
		})
	}
}

func TestAutomaticLossScaleGrows(t *testing.T) {
	j := startJob(t, Config{Optimizer: parse(t, `{type: sgd, loss_scaling: auto}`), Tensors: tensorsOf(1)}, 1)
	defer j.close()
	j.run(growthSteps - 1)
	before := j.replicas[0].LossScale()
	j.run(1)
	if after := j.replicas[0].LossScale(); before != 65536 || after != 131072 {
		t.Errorf("the scale went from %v to %v", before, after)
	}
}

func TestPerReplicaVariables(t *testing.T) {
	tensors := tensorsOf(600, 600, 600)
	tensors[1].Groups = ir.Grouping{Size: 2}
	tensors[2].Groups = ir.Grouping{Size: 1}
	j := startJob(t, Config{Optimizer: parse(t, `{type: sgd, lr: 1, max_grad_norm: 1}`), Tensors: tensors, Replicas: 4, Shard: true}, 1)
	defer j.close()
	for i := range tensors {
		j.setWeights(i, make([]float32, 600))
	}
	groupsOf := [][][]int{{{0, 1, 2, 3}}, {{0, 1}, {2, 3}}, {{0}, {1}, {2}, {3}}}
	var all [][]float64
	for i, groups := range groupsOf {
		for _, ranks := range groups {
			all = append(all, j.meanGradients(0, ranks...)[i])
		}
	}
	n := norm(all...)
	if got := j.run(1)[3].GradNorm; math.Abs(got-n) > 1e-6*n {
		t.Errorf("the norm is %v, want %v", got, n)
	}
	for i, groups := range groupsOf {
		for _, ranks := range groups {
			want := j.meanGradients(0, ranks...)[i]
			for k := range want {
				want[k] /= -n
			}
			for _, rank := range ranks {
				within(t, tensors[i].Name, j.replicas[rank].Weights(i), want, 1e-7)
			}
		}
	}
}

func TestOverlapReducesDuringTheBackwardPass(t *testing.T) {
	j := startJob(t, Config{Optimizer: parse(t, `type: sgd`), Tensors: tensorsOf(256, 256), Replicas: 2, BucketBytes: 1024, Overlap: true}, 1)
	defer j.close()
	before := j.world.Status()[0].Calls
	for _, u := range j.replicas {
		u.Begin(0, 0)
		u.Accumulated(1, 0)
	}
	for deadline := time.Now().Add(time.Minute); j.world.Status()[0].Calls == before; runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatal("a full bucket was not reduced")
		}
	}
	must.Do(t, j.world.Each(func(g *collective.Group) error {
		_, err := j.replicas[g.Rank()].Finish(t.Context(), false)
		return err
	}))
	if calls := j.world.Status()[0].Calls - before; calls != 2 {
		t.Errorf("the step made %d collectives, want one for each bucket", calls)
	}
}

func TestSettingWeightsLeavesOtherReplicasAlone(t *testing.T) {
	j := startJob(t, Config{Optimizer: parse(t, `{type: sgd, lr: 1}`), Tensors: tensorsOf(512), Replicas: 2, Shard: true}, 1)
	defer j.close()
	j.gradient = constant(1)
	j.run(1)
	first, second := j.replicas[0], j.replicas[1]
	if &first.Weights(0)[0] != &second.Weights(0)[0] {
		t.Error("the replicas of one host keep two copies of the weights")
	}
	before := j.weights(1)
	clear(first.WeightsToSet(0))
	sameBits(t, "the weights of a replica that has yet to set them", j.weights(1), before)
	clear(second.WeightsToSet(0))
	j.run(1)
	sameBits(t, "weights", j.weights(1), slices.Repeat([]float32{-1}, 512))
}

// The common weights have yet to get the other replica's share, which no step has written.
func TestAFailedUpdateKeepsTheWeightsThatWereSet(t *testing.T) {
	j := startJob(t, Config{Optimizer: parse(t, `{type: sgd, lr: 1}`), Tensors: tensorsOf(512), Replicas: 2, Shard: true}, 1)
	defer j.close()
	before := j.weights(0)
	if j.world.Each(func(g *collective.Group) error {
		u := j.replicas[g.Rank()]
		if j.backward(g.Rank(), 0); g.Rank() == 1 {
			return errors.Join(u.exchange.reduce(t.Context()), g.Barrier(t.Context())) // which fails the all-gather
		}
		_, err := u.Finish(t.Context(), false)
		return err
	}) == nil {
		t.Fatal("the step succeeded")
	}
	sameBits(t, "weights", j.weights(0), before)
}

func TestCancellingEndsAnOverlappedStep(t *testing.T) {
	j := startJob(t, Config{Optimizer: parse(t, `type: sgd`), Tensors: tensorsOf(256, 256), Replicas: 2, BucketBytes: 1024, Overlap: true}, 1)
	defer j.close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	j.backward(0, 0) // and rank 1 never comes
	if _, err := j.replicas[0].Finish(ctx, false); err == nil {
		t.Error("the step succeeded")
	}
}

func TestVariableValues(t *testing.T) {
	j := startJob(t, Config{Optimizer: parse(t, `{type: sgd, lr: 1, variable: [momentum]}`), Tensors: tensorsOf(1)}, 1)
	defer j.close()
	u := j.replicas[0]
	j.setWeights(0, []float32{0})
	j.gradient = constant(1)
	j.run(1)
	next := parse(t, `{type: sgd, lr: 2, momentum: 0.5, variable: [momentum]}`)
	must.Do(t, u.SetOptimizer(next))
	*next.LR = 100 // the updater has its own copy
	j.run(1)
	sameBits(t, "weights", j.weights(0), []float32{-1 - 2*1.5})
	next.WeightDecay = new(0.1)
	if err := u.SetOptimizer(next); err == nil || !strings.Contains(err.Error(), "optimizer.weight_decay is a constant") {
		t.Errorf("changing a constant gave %v", err)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		optimizer string
		cfg       Config
		want      string
	}{
		{`{type: sgd, combined_accumulator: true}`, Config{Shard: true}, "cannot be sharded"},
		{`{type: sgd, combined_accumulator: true}`, Config{OffChip: true}, "cannot be off chip"},
		{`{type: lazy_adam}`, Config{}, "embedding tables"},
		{`{type: sgd, lr: -1}`, Config{}, "optimizer.lr is -1"},
		{`{type: sgd, schedule: {type: cosine}}`, Config{}, "total_steps must be set"},
		{`{type: sgd, groups: [{match: "*.bias"}]}`, Config{}, `optimizer.groups.0.match is "*.bias", which matches no tensor`},
	} {
		c.cfg.Optimizer, c.cfg.Replicas, c.cfg.MicroBatches = parse(t, c.optimizer), 2, 1
		c.cfg.Tensors = append(c.cfg.Tensors, tensorsOf(1)...)
		if _, err := NewPlan(c.cfg); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.optimizer, err, c.want)
		}
	}
}

func TestAStepAllocatesNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	for _, text := range optimizers {
		cfg := Config{Optimizer: parse(t, text), Tensors: tensorsOf(20000, 10), Replicas: 2, Shard: true, BucketBytes: 30000, Overlap: true, StochasticRounding: true}
		j := startJob(t, cfg, 1)
		const runs = 20
		must.Do(t, j.world.Each(func(g *collective.Group) (err error) {
			u := j.replicas[g.Rank()]
			step := func() {
				u.Begin(0, 0)
				u.Accumulated(1, 0)
				u.Accumulated(0, 0)
				_, err = u.Finish(context.Background(), false)
			}
			if g.Rank() > 0 {
				for range runs + 1 {
					step()
				}
			} else if n := testing.AllocsPerRun(runs, step); n > 0 {
				t.Errorf("%s: a step allocates %v times", text, n)
			}
			return err
		}))
		j.close()
	}
}

// BenchmarkStep times the update of the Fashion-MNIST model on all replicas.
func BenchmarkStep(b *testing.B) {
	for name, replicas := range map[string]int{"1": 1, "2": 2, "16": 16} {
		b.Run(name, func(b *testing.B) {
			j := startJob(b, Config{Optimizer: parse(b, `type: adamw`), Tensors: tensorsOf(784*512, 512, 512*256, 256, 2560, 10), Replicas: replicas, Shard: true}, 1)
			defer j.close()
			b.ResetTimer()
			must.Do(b, j.world.Each(func(g *collective.Group) (err error) {
				for step := 0; step < b.N && err == nil; step++ {
					j.replicas[g.Rank()].Begin(0, step)
					_, err = j.replicas[g.Rank()].Finish(b.Context(), false)
				}
				return err
			}))
		})
	}
}
