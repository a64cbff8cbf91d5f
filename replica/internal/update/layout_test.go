package update

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

var optimizers = []string{
	`{type: sgd, lr: 0.1}`,
	`{type: sgd, lr: 0.1, momentum: 0.9, nesterov: true, max_grad_norm: 0.5, velocity_type: float16, velocity_scaling: 100}`,
	`{type: adam, weight_decay: 0.1, loss_scaling: auto, accumulator_type: float16}`,
	`{type: adamw, first_moment_type: float16, second_moment_type: float16, loss_scaling: 128}`,
	`{type: lamb, lr: 0.01, max_grad_norm: 0.5, second_moment_type: float16}`,
	`{type: rmsprop, tf_variant: true, centered: true, momentum: 0.5}`,
	`{type: adagrad, max_grad_norm: 0.1}`,
}

func drawModel(t *rapid.T) Config {
	cfg := Config{
		Optimizer:          parse(t, rapid.SampledFrom(optimizers).Draw(t, "optimizer")),
		Tensors:            tensorsOf(rapid.SliceOfN(rapid.SampledFrom([]int{1, 10, 255, 256, 257, 1000, chunkLen + 300}), 1, 4).Draw(t, "lens")...),
		Replicas:           rapid.SampledFrom([]int{1, 2, 3, 4, 7}).Draw(t, "replicas"),
		MicroBatches:       rapid.IntRange(1, 3).Draw(t, "micro batches"),
		StochasticRounding: rapid.Bool().Draw(t, "stochastic"),
	}
	for i := range cfg.Tensors {
		cfg.Tensors[i].Half = rapid.SampledFrom([]kernel.Half{0, kernel.Float16, kernel.BFloat16}).Draw(t, "half")
	}
	return cfg
}

func drawLayout(t *rapid.T, cfg Config) Config {
	cfg.Shard = rapid.Bool().Draw(t, "shard")
	cfg.BucketBytes = rapid.SampledFrom([]int{0, 1, 3000, 20000}).Draw(t, "bucket")
	cfg.Overlap = rapid.Bool().Draw(t, "overlap")
	cfg.OffChip = rapid.Bool().Draw(t, "off chip")
	cfg.MinRemoteBytes = rapid.SampledFrom([]int{0, 1024}).Draw(t, "least remote")
	return cfg
}

func sameState(t failer, got, want *job) {
	t.Helper()
	gotState, wantState := got.state(), want.state()
	if !slices.Equal(slices.Sorted(maps.Keys(gotState)), slices.Sorted(maps.Keys(wantState))) {
		t.Fatalf("the state's names differ")
	}
	for name := range wantState {
		sameBits(t, name, gotState[name], wantState[name])
	}
}

func TestLayoutNeverChangesABit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := drawModel(t)
		perReplica := cfg.Replicas == 4 && rapid.Bool().Draw(t, "per replica")
		if perReplica {
			cfg.Tensors[0].Groups = ir.Grouping{Size: 2, Orthogonal: true}
		}
		plain := startJob(t, cfg, 1)
		defer plain.close()
		tuned := startJob(t, drawLayout(t, cfg), rapid.IntRange(1, 2).Draw(t, "threads"))
		defer tuned.close()
		for range 3 { // the first step has been a trap elsewhere, so each is checked
			plain.run(1)
			tuned.run(1)
			for rank := range cfg.Replicas {
				twin := 0
				if perReplica {
					twin = rank % 2
				}
				sameBits(t, "weights", tuned.weights(rank), plain.weights(twin))
			}
		}
		sameState(t, tuned, plain)
	})
}

func TestStateLoadsOnAnyLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := drawModel(t)
		unbroken := startJob(t, drawLayout(t, cfg), 1)
		defer unbroken.close()
		unbroken.run(2)

		other := drawLayout(t, cfg)
		other.Replicas = rapid.IntRange(1, 5).Draw(t, "other replicas")
		detour := startJob(t, other, 1)
		defer detour.close()
		detour.restore(unbroken)
		sameState(t, detour, unbroken)

		resumed := startJob(t, drawLayout(t, cfg), 1)
		defer resumed.close()
		resumed.restore(detour)
		unbroken.run(2)
		resumed.run(2)
		sameBits(t, "weights", resumed.weights(0), unbroken.weights(0))
	})
}

func TestEachReplicaHoldsItsShareOfTheState(t *testing.T) {
	tensors := tensorsOf(784*512, 512, 512*256, 256, 256*10, 10) // the Fashion-MNIST model
	const whole = 535818
	for _, bucket := range []int{0, 64 << 10, 5000} {
		for replicas := 1; replicas <= 128; replicas++ {
			plan, err := NewPlan(Config{Optimizer: parse(t, `type: adamw`), Tensors: tensors, Replicas: replicas, MicroBatches: 1, Shard: true, BucketBytes: bucket})
			must.Do(t, err)
			for rank := range replicas {
				held := 0
				for _, s := range plan.held(rank) {
					held += s.len
				}
				if share := float64(held*replicas) / whole; share < 0.9 || share > 1.1 {
					t.Fatalf("with buckets of %d, rank %d of %d holds %.3f of an even share", bucket, rank, replicas, share)
				}
			}
		}
	}
}

func TestMemory(t *testing.T) {
	for _, c := range []struct {
		optimizer    string
		cfg          Config
		large, small Memory
	}{
		{`{type: sgd}`, Config{}, Memory{4096, 0, 0}, Memory{32, 0, 0}},
		{`{type: sgd, momentum: 0.9, combined_accumulator: true}`, Config{}, Memory{0, 4096, 0}, Memory{0, 32, 0}},
		{`{type: adam}`, Config{Shard: true}, Memory{4096, 4096, 0}, Memory{32, 32, 0}},
		{`{type: adam, accumulator_type: float16, first_moment_type: float16}`, Config{}, Memory{2048, 6144, 0}, Memory{16, 48, 0}},
		{`{type: adam}`, Config{OffChip: true, MinRemoteBytes: 33}, Memory{4096, 0, 8192}, Memory{32, 64, 0}},
	} {
		c.cfg.Optimizer, c.cfg.Tensors, c.cfg.Replicas = parse(t, c.optimizer), tensorsOf(1024, 8), 2
		j := startJob(t, c.cfg, 1)
		plan := j.replicas[0].plan
		if large, small := plan.Memory(0), plan.Memory(1); large != c.large || small != c.small {
			t.Errorf("%s: planned %v and %v, want %v and %v", c.optimizer, large, small, c.large, c.small)
		}
		planned := 2 * (c.large.OnChip + c.large.Remote + c.small.OnChip + c.small.Remote)
		if held := j.replicas[0].StateBytes() + j.replicas[1].StateBytes(); held != planned {
			t.Errorf("%s: the replicas hold %d bytes of state, want %d", c.optimizer, held, planned)
		}
		j.close()
	}
}
