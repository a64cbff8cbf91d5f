package embedding_test

import (
	"bytes"
	"context"
	"io"
	"math"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/worker/embedding"
)

// failer is what the harness needs of *testing.T and *rapid.T.
type failer interface {
	must.T
	Fatalf(format string, args ...any)
}

// job is all replicas' tables, in one process.
type job struct {
	t        failer
	config   embedding.Config
	world    *collective.World
	replicas []*embedding.Tables
}

// step is one step's input, by rank.
type step struct {
	batches   []embedding.Batch
	gradients [][]float32
}

func startJob(t failer, c embedding.Config, replicas int) *job {
	t.Helper()
	world, err := collective.Local(replicas)
	must.Do(t, err)
	j := &job{t: t, config: c, world: world}
	for rank := range replicas {
		tables, err := embedding.New(world.Group(rank), c)
		must.Do(t, err)
		j.replicas = append(j.replicas, tables)
	}
	return j
}

func (j *job) close() {
	for _, tables := range j.replicas {
		must.Do(j.t, tables.Close())
	}
	must.Do(j.t, j.world.Close())
}

func (j *job) each(f func(ctx context.Context, rank int, tables *embedding.Tables) error) error {
	return j.world.Each(func(g *collective.Group) error { return f(context.Background(), g.Rank(), j.replicas[g.Rank()]) })
}

// run trains on a step, or only looks its keys up if n is negative, and returns each rank's output.
func (j *job) run(n int, s step) ([][]float32, error) {
	outs := make([][]float32, len(j.replicas))
	return outs, j.each(func(ctx context.Context, rank int, tables *embedding.Tables) error {
		outs[rank] = make([]float32, len(s.gradients[rank]))
		if n < 0 {
			return tables.Lookup(ctx, s.batches[rank], outs[rank])
		}
		if err := tables.Train(ctx, n, s.batches[rank], outs[rank]); err != nil {
			return err
		}
		return tables.Update(ctx, s.gradients[rank], 1)
	})
}

func (j *job) train(first int, steps ...step) {
	j.t.Helper()
	for i, s := range steps {
		_, err := j.run(first+i, s)
		must.Do(j.t, err)
	}
}

func (j *job) export() []byte {
	j.t.Helper()
	var file bytes.Buffer
	must.Do(j.t, j.each(func(ctx context.Context, _ int, tables *embedding.Tables) error { return tables.Export(ctx, &file) }))
	return file.Bytes()
}

func (j *job) save() [][]byte {
	j.t.Helper()
	var files [][]byte
	for _, tables := range j.replicas {
		var file bytes.Buffer
		must.Do(j.t, tables.Save(&file))
		files = append(files, file.Bytes())
	}
	return files
}

// load deals the files out to the replicas.
func (j *job) load(files ...[]byte) error {
	return j.each(func(ctx context.Context, rank int, tables *embedding.Tables) error {
		var mine []*io.SectionReader
		for i := rank; i < len(files); i += len(j.replicas) {
			mine = append(mine, io.NewSectionReader(bytes.NewReader(files[i]), 0, int64(len(files[i]))))
		}
		return tables.Load(ctx, mine...)
	})
}

func (j *job) stats() []embedding.Stats {
	j.t.Helper()
	all := make([][]embedding.Stats, len(j.replicas))
	must.Do(j.t, j.each(func(ctx context.Context, rank int, tables *embedding.Tables) (err error) {
		all[rank], err = tables.Stats(ctx)
		return err
	}))
	return all[len(all)-1]
}

// singles returns a step of one column, in which each sample has one key and a gradient of ones.
func singles(dim int, keysByRank ...[]int64) step {
	var s step
	for _, keys := range keysByRank {
		bags, ones := embedding.Bags{Keys: keys, Offsets: []int{0}}, make([]float32, len(keys)*dim)
		for i := range keys {
			bags.Offsets = append(bags.Offsets, i+1)
		}
		for i := range ones {
			ones[i] = 1
		}
		s.batches, s.gradients = append(s.batches, embedding.Batch{Columns: []embedding.Bags{bags}}), append(s.gradients, ones)
	}
	return s
}

func tensor[T safetensors.Element](t failer, file []byte, name string) []T {
	t.Helper()
	f, err := safetensors.NewFile(bytes.NewReader(file), int64(len(file)))
	must.Do(t, err)
	stored, err := f.Read(name)
	must.Do(t, err)
	return safetensors.View[T](stored.Data)
}

func within[F float32 | float64](t failer, what string, got []float32, want []F, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d values, want %d", what, len(got), len(want))
	}
	for i, w := range want {
		if !(math.Abs(float64(got[i])-float64(w)) <= tolerance*(1+math.Abs(float64(w)))) {
			t.Fatalf("value %d of %s is %v, want %v", i, what, got[i], w)
		}
	}
}
