package data

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/internal/testenv"
)

func TestOrderIsTheSameHoweverABatchIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		samples := rapid.IntRange(1, 200).Draw(t, "samples")
		batch := rapid.IntRange(1, samples).Draw(t, "batch")
		order, _ := NewOrder(samples, batch, rapid.Uint64().Draw(t, "seed"), true)
		first := rapid.IntRange(0, 5).Draw(t, "epoch") * order.StepsPerEpoch()
		seen := map[int]bool{}
		for step := first; step < first+order.StepsPerEpoch(); step++ {
			whole, parts, cut := make([]int, batch), make([]int, batch), rapid.IntRange(0, batch).Draw(t, "cut")
			order.Fill(whole, step, 0)
			order.Fill(parts[:cut], step, 0)
			order.Fill(parts[cut:], step, cut)
			if !slices.Equal(whole, parts) {
				t.Fatalf("step %d: %v whole, %v in parts", step, whole, parts)
			}
			for _, sample := range whole {
				if seen[sample] || sample < 0 || sample >= samples {
					t.Fatalf("step %d: sample %d", step, sample)
				}
				seen[sample] = true
			}
		}
	})
}

func TestEpochs(t *testing.T) {
	batch := func(seed uint64, shuffle bool, step int) (samples [4]int) {
		order, _ := NewOrder(11, 4, seed, shuffle)
		order.Fill(samples[:], step, 0)
		return samples
	}
	if batch(0, false, 1) != [4]int{4, 5, 6, 7} || batch(0, false, 2) != [4]int{0, 1, 2, 3} {
		t.Error("without a shuffle, steps are not consecutive whole blocks")
	}
	if batch(0, true, 0) == batch(0, true, 2) || batch(0, true, 0) == batch(1, true, 0) {
		t.Error("the shuffle ignores the epoch or the seed")
	}
	_, err := NewOrder(3, 4, 0, true)
	wantError(t, err, "3 samples, which do not fill one global batch of 4")
}

// assembler returns what a replica does for its input in each step.
func assembler(set *Set, batch int) func() {
	order, _ := NewOrder(set.Len(), batch, 0, true)
	samples, features, classes := make([]int, batch), make([]float32, batch*set.Schema().Features), make([]int32, batch)
	step := 0
	return func() {
		order.Fill(samples, step, 0)
		set.Features(features, samples)
		set.Labels(classes, nil, samples)
		step++
	}
}

func TestBatchesAllocateNothing(t *testing.T) {
	for _, path := range []string{DigitsTrain, "testdata/keras.npz"} {
		set, _ := mustLoad(t, Spec{Train: path})
		if n := testing.AllocsPerRun(10, assembler(set, 4)); n != 0 {
			t.Errorf("%s: %v allocations", path, n)
		}
	}
}

func BenchmarkFashionMNIST(b *testing.B) {
	spec := Spec{Train: testenv.File(b, "/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")}
	set, _ := mustLoad(b, spec)
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			mustLoad(b, spec)
		}
	})
	b.Run("batch=256", func(b *testing.B) {
		assemble := assembler(set, 256)
		for b.Loop() {
			assemble()
		}
	})
}
