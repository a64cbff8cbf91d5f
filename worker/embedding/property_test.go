package embedding_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/embedding"
)

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

// drawTables draws the options that decide results.
func drawTables(t *rapid.T) embedding.Config {
	c := embedding.Config{Seed: 5, Batch: 4}
	c.GradientReduction, c.EvictEverySteps = pick(t, "reduction", "mean", "sum"), pick(t, "sweeps", 1, 3)
	c.Optimizer = pick(t, "optimizer",
		optimizer.Config{Type: optimizer.LazyAdam, Values: optimizer.Values{LR: new(0.1), Eps: new(1e-2)}},
		optimizer.Config{Type: optimizer.SGD, Values: optimizer.Values{LR: new(0.1), WeightDecay: new(0.1)}, Schedule: optimizer.Schedule{WarmupSteps: 3}},
		optimizer.Config{Type: optimizer.Adagrad, Values: optimizer.Values{Eps: new(1e-2)}, Groups: []optimizer.Group{{Match: "t0", Values: optimizer.Values{LR: new(0.2)}}}},
	)
	for i := range pick(t, "tables", 1, 3) {
		c.Tables = append(c.Tables, embedding.Table{
			Name: fmt.Sprint("t", i), Dim: pick(t, "dim", 1, 3, 17), Columns: pick(t, "columns", nil, []string{"a", "b"}),
			Pooling: pick(t, "pooling", "sum", "mean"), PaddingKeys: pick(t, "padding", nil, []int64{0, 3, 84}),
			AccessThreshold: pick(t, "access", 0, 2, 4), EvictionThreshold: pick[int64](t, "eviction", 0, 1, 15),
		})
	}
	return c
}

// drawLayout draws the options that must not.
func drawLayout(t *rapid.T, c embedding.Config, dir string) embedding.Config {
	c.CacheMode, c.DiskDir = pick(t, "mode", "hbm", "ddr", "ssd"), dir
	c.DeviceRows, c.HostRows = pick(t, "device rows", 1, 3, 100), pick(t, "host rows", 1, 5)
	c.Tables = slices.Clone(c.Tables)
	for i := range c.Tables {
		table := &c.Tables[i]
		table.KeysPerSample = 6
		table.SendCount = pick[embedding.Size](t, "send count", 0, 30, embedding.Auto)
		table.Vocabulary = pick[embedding.Size](t, "vocabulary", 0, 500)
		table.Replicated = rapid.Bool().Draw(t, "replicated")
	}
	return c
}

func drawSteps(t *rapid.T, c embedding.Config, replicas, count int) []step {
	keys := pick(t, "keys",
		[]int64{-1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12},
		[]int64{-1, -2, -3, -7, 3, 7, math.MaxInt64, math.MaxInt64 - 1, math.MinInt64, math.MinInt64 + 1, 1 << 53, 1<<53 + 1},
		[]int64{0, 84, -84, 168, 84 << 40}, // all on one owner
		[]int64{-1},
	)
	rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	steps := make([]step, count)
	for n := range steps {
		for range replicas {
			samples := rng.IntN(5)
			batch := embedding.Batch{Times: make([]int64, samples)}
			for i := range batch.Times {
				batch.Times[i] = int64(10*n + rng.IntN(15) - 30)
			}
			for _, table := range c.Tables {
				for range max(len(table.Columns), 1) {
					bags := embedding.Bags{Offsets: []int{0}}
					for range samples {
						for range rng.IntN(4) {
							bags.Keys = append(bags.Keys, keys[rng.IntN(len(keys))])
						}
						bags.Offsets = append(bags.Offsets, len(bags.Keys))
					}
					batch.Columns = append(batch.Columns, bags)
				}
			}
			gradient := make([]float32, samples*c.Width())
			for i := range gradient {
				gradient[i] = float32(rng.NormFloat64())
			}
			steps[n].batches, steps[n].gradients = append(steps[n].batches, batch), append(steps[n].gradients, gradient)
		}
	}
	return steps
}

func TestMatchesAPlainMap(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		c, replicas := drawLayout(t, drawTables(t), dir), pick(t, "replicas", 1, 2, 3, 7)
		for i := range c.Tables {
			c.Tables[i].InitConstant = new(0.5 - float64(i))
		}
		j, want := startJob(t, c, replicas), newModel(c)
		defer j.close()
		compare := func(n int, s step) {
			outs, err := j.run(n, s)
			must.Do(t, err)
			for rank, out := range want.lookup(s) {
				within(t, fmt.Sprintf("rank %d's output in step %d", rank, n), outs[rank], out, 1e-4)
			}
		}
		steps := drawSteps(t, c, replicas, 7)
		for n, s := range steps[:6] {
			want.admit(s)
			compare(n, s)
			want.update(n, s)
			compare(-1, steps[6]) // which must leave no trace
		}
		file, stats := j.export(), j.stats()
		for i, table := range c.Tables {
			keys, weights := want.rows(i)
			if got := tensor[int64](t, file, "tables."+table.Name+".keys"); !slices.Equal(got, keys) {
				t.Fatalf("%s has the keys %v, want %v", table.Name, got, keys)
			}
			within(t, table.Name, tensor[float32](t, file, "tables."+table.Name+".weight"), weights, 1e-4)
			if stats[i].Rows != int64(len(keys)) || stats[i].Evictions != want.evictions[i] {
				t.Fatalf("%s has %+v, want %d rows and %d evictions", table.Name, stats[i], len(keys), want.evictions[i])
			}
		}
	})
}

// The second run changes its layout in the middle, by way of another replica count.
func TestLayoutAndResumeNeverChangeABit(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		c, replicas := drawTables(t), pick(t, "replicas", 1, 2, 4)
		steps := drawSteps(t, c, replicas, 8)
		plain := startJob(t, c, replicas)
		defer plain.close()
		plain.train(0, steps...)

		before := startJob(t, drawLayout(t, c, dir), replicas)
		defer before.close()
		before.train(0, steps[:4]...)
		detour := startJob(t, drawLayout(t, c, dir), 3)
		defer detour.close()
		must.Do(t, detour.load(before.save()...))
		if !bytes.Equal(detour.export(), before.export()) {
			t.Fatalf("the weights changed with the number of replicas")
		}
		after := startJob(t, drawLayout(t, c, dir), replicas)
		defer after.close()
		must.Do(t, after.load(detour.save()...))
		for rank, file := range before.save() {
			if !bytes.Equal(withoutHeader(after.save()[rank]), withoutHeader(file)) {
				t.Fatalf("rank %d's rows, state, counts or times changed on the way", rank)
			}
		}
		after.train(4, steps[4:]...)

		if !bytes.Equal(after.export(), plain.export()) {
			t.Fatalf("the weights differ")
		}
		for i, want := range plain.stats() {
			if got := after.stats()[i]; got.Rows != want.Rows || got.Evictions != want.Evictions {
				t.Fatalf("table %d has %+v, want %+v", i, got, want)
			}
		}
	})
}

func withoutHeader(file []byte) []byte { return file[8+binary.LittleEndian.Uint64(file):] }
