package replica_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/race"
	"github.com/polaunch/polaunch/replica"
)

// neutralSettings lists, for each group of options that must not change a result, its departures from the default.
func neutralSettings() [][]string {
	return [][]string{
		{
			"pipeline: {stages: 2}",
			"pipeline: {stages: 4}",
			"pipeline: {stages: 4, schedule: interleaved, update_schedule: serial}",
			"pipeline: {stages: [h0, 4], schedule: sequential}, auto_round_ipus: true",
			"pipeline: {stages: [h0, h2, head], device_mapping: [0, 1, 1, 0], update_schedule: overlap_cycles}",
		},
		{"recomputation: standard", "recomputation: all"},
		{"patterns: none", "patterns: all"},
		{"outlining: false", "outline_threshold: 0"},
		{"available_memory_proportion: 0"},
		{"optimizer_location: off_chip", "optimizer_location: off_chip, min_remote_tensor_size: 1KiB"},
		{"max_cross_replica_sum_buffer_size: 4KiB"},
		{"overlap_collectives: true"},
		{"batches_per_step: 2"},
		{"shard_optimizer: false"},
		{"merge_infeed_copies: true"},
		{"fp_exceptions: [inv, div0]"},
	}
}

func neutralMix(rng *rand.Rand) (mix []string) {
	for _, group := range neutralSettings() {
		if n := rng.IntN(len(group) + 1); n < len(group) {
			mix = append(mix, group[n])
		}
	}
	return mix
}

func TestOptionsKeepTheBits(t *testing.T) {
	m := smallTransformer()
	for _, numerics := range []string{
		"precision: float32",
		"precision: float16, stochastic_rounding: true, partials: half",
		"precision: mixed",
	} {
		t.Run(numerics, func(t *testing.T) {
			base := "replication_factor: 2, gradient_accumulation: 7, " + numerics
			want := m.trained(t, base)
			check := func(settings ...string) {
				if got := m.trained(t, append(settings, base)...); got != want {
					t.Errorf("the weights differ with %s", strings.Join(settings, ", "))
				}
			}
			check("pipeline: {stages: 4}, recomputation: pipeline")
			mixes := 2
			if !race.Enabled {
				mixes = 10
				for _, group := range neutralSettings() {
					for _, setting := range group {
						check(setting)
					}
				}
			}
			rng := rand.New(rand.NewPCG(1, uint64(len(numerics))))
			for range mixes {
				check(neutralMix(rng)...)
			}
		})
	}
}

func TestThreadsKeepTheBits(t *testing.T) {
	m := transformer{batch: 4, context: 32, width: 64, layers: 1, vocabulary: 300, dropout: 0.1}
	for _, numerics := range []string{"precision: float32", "precision: bfloat16, stochastic_rounding: true"} {
		exe := compiled(t, m.training(adamw()), numerics)
		must.Do(t, exe.Attach(t.Context(), replica.Device{Threads: 3}))
		m.train(t, exe, options(t), 3)
		if digest(exe) != m.trained(t, numerics) {
			t.Errorf("%s: three threads give other weights than one", numerics)
		}
		exe.Close()
	}
}

// Masks follow a sample's position in the global batch, so only the order of sums differs here.
func TestTheGlobalBatchMayBeCutAnyWay(t *testing.T) {
	whole, cut := smallTransformer(), smallTransformer()
	whole.batch = 6 * cut.batch
	inputs := cut.batches(0, 6)
	reference := attached(t, whole.training(sgd(0.5)))
	run(t, reference, inputs)
	for _, layout := range []string{"replication_factor: 6", "gradient_accumulation: 6", "replication_factor: 3, gradient_accumulation: 2"} {
		exe := attached(t, cut.training(sgd(0.5)), layout)
		run(t, exe, inputs)
		for _, w := range reference.Weights() {
			for i, got := range weight(t, exe, w.Name) {
				if !near(float64(got), float64(w.Float32[i]), 1e-6) {
					t.Fatalf("%s: %s[%d] is %g, and %g in one batch", layout, w.Name, i, got, w.Float32[i])
				}
			}
		}
	}
}

func TestTheSeedDecidesWeightsAndMasks(t *testing.T) {
	m := smallTransformer()
	first, second := attached(t, m.training(sgd(0))), attached(t, m.training(sgd(0)), "random_seed: 1")
	if digest(first) == digest(second) {
		t.Error("two seeds give the same first weights")
	}
	loss := func(seed uint64, step int) float32 {
		first.SetSeed(seed)
		first.SetStep(step)
		return run(t, first, m.batches(0, 1)).Loss[0]
	}
	if want := loss(0, 0); loss(0, 1) == want || loss(1, 0) == want || loss(0, 0) != want {
		t.Error("the masks must depend on the seed and the step, and on nothing else")
	}
	m.dropout = 0
	if !first.IsRandom() || compiled(t, m.training(sgd(0))).IsRandom() ||
		!compiled(t, m.training(sgd(0)), "precision: float16, stochastic_rounding: true").IsRandom() {
		t.Error("IsRandom must be true for dropout and stochastic rounding alone")
	}
}

func TestACallAllocatesNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	m := smallTransformer()
	for _, settings := range []string{"", "pipeline: {stages: 2}, recomputation: standard, precision: float16, stochastic_rounding: true"} {
		exe := attached(t, m.training(adamw()), "gradient_accumulation: 3, batches_per_step: 2", settings)
		var inputs any = m.batches(0, 6)
		// The count covers the whole process, and so the start of the world's goroutines. An average over many leaves that out.
		if n := testing.AllocsPerRun(30, func() { run(t, exe, inputs) }); n > 0 {
			t.Errorf("with {%s}, a call allocates %v times", settings, n)
		}
	}
}
