package sparse_test

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/sparse"
)

const replicas, microBatch, microBatches = 3, 2, 2

// ownKeys gives each sample its number as its key in the first table, and no key in the second.
type ownKeys struct{}

func (ownKeys) Keys(batch *embedding.Batch, samples []int) error {
	own := embedding.Bags{Offsets: []int{0}}
	for i, sample := range samples {
		own.Keys, own.Offsets = append(own.Keys, int64(sample)), append(own.Offsets, i+1)
	}
	batch.Columns = []embedding.Bags{own, {Offsets: make([]int, len(samples)+1)}}
	return nil
}

// open returns tables whose rows start at 0, and move by the negative of their gradient.
func open(t *testing.T) *sparse.Tables {
	in, err := instance.Join(t.Context(), instance.DefaultReplicas(replicas))
	must.Do(t, err)
	c := embedding.Config{Tables: []embedding.Table{{Name: "used", Dim: 1, InitConstant: new(0.0)}, {Name: "empty", Dim: 1}}}
	c.Optimizer, c.GradientReduction = optimizer.Config{Type: optimizer.SGD, Values: optimizer.Values{LR: new(1.0)}}, "sum"
	tables, err := sparse.Open(in, c, microBatch)
	must.Do(t, err)
	t.Cleanup(func() {
		must.Do(t, tables.Close())
		must.Do(t, in.Close())
	})
	return tables
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func TestEachSampleKeepsItsRowThroughSnapshotsAndExports(t *testing.T) {
	ctx := t.Context()
	var samples []int
	var gradient, want []float32
	for i := range replicas * microBatch * microBatches {
		samples, gradient, want = append(samples, 100-7*i), append(gradient, -float32(i+1), 0), append(want, float32(i+1), 0)
	}
	trained, pooled := open(t), make([]float32, len(want))
	must.Do(t, trained.Train(ctx, 0, ownKeys{}, samples, pooled))
	must.Do(t, trained.Update(ctx, gradient, 1))

	var snapshot, weights bytes.Buffer
	must.Do(t, trained.Snapshot(&snapshot))
	snapshot.WriteString("the rest")
	restored := open(t)
	rest, err := restored.Restore(ctx, section(snapshot.Bytes()))
	must.Do(t, err)
	if text, _ := io.ReadAll(rest); string(text) != "the rest" {
		t.Errorf("Restore left %q", text)
	}

	must.Do(t, trained.Export(ctx, &weights, []safetensors.Tensor{safetensors.Float32("bias", []int{1}, []float32{5})}, nil))
	imported := open(t)
	must.Do(t, imported.Import(ctx, section(weights.Bytes())))

	for name, tables := range map[string]*sparse.Tables{"trained": trained, "restored": restored, "imported": imported} {
		clear(pooled)
		must.Do(t, tables.Lookup(ctx, ownKeys{}, samples, pooled))
		if !slices.Equal(pooled, want) {
			t.Errorf("the %s tables give %v, want %v", name, pooled, want)
		}
	}
}
