package worker

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// line is points on y = 2x. It calls seen, if set, with each batch.
type line struct {
	n    int
	seen func(samples []int) error
}

func (l line) Len() int { return l.n }

func (l line) Fill(batch replica.Arrays, samples []int) error {
	for i, sample := range samples {
		x := float32(sample) / float32(l.n)
		batch["x"].Float32[i], batch["y"].Float32[i] = x, 2*x
	}
	if l.seen == nil {
		return nil
	}
	return l.seen(samples)
}

func linear(outputs int) func(*replica.Graph, int) Outputs {
	return func(g *replica.Graph, batch int) Outputs {
		y := g.Input("x", replica.Float32, batch, 1).Linear("fit", outputs).Sum(1).Reshape(batch)
		return Outputs{Loss: y.SquaredError(g.Input("y", replica.Float32, batch))}
	}
}

func TestEachEpochSeesEachSampleOnce(t *testing.T) {
	var mu sync.Mutex
	var seen []int
	model := Model{Build: linear(1), Train: line{48, func(samples []int) error {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, samples...)
		return nil
	}}}
	must.Do(t, Train(t.Context(), model, []string{"--out", t.TempDir(), "--set", "epochs=2", "--set", "micro_batch=2",
		"--set", "replication_factor=3", "--set", "gradient_accumulation=2", "--set", "batches_per_step=3", "--set", "prefetch=true"}))
	if len(seen) != 96 || slices.Equal(seen[:48], seen[48:]) {
		t.Fatalf("saw %v", seen)
	}
	for epoch := range slices.Chunk(seen, 48) {
		if slices.Sort(epoch); len(slices.Compact(epoch)) != 48 {
			t.Errorf("an epoch repeats samples: %v", epoch)
		}
	}
}

// blank is a line that fails if it finds an earlier batch's values.
type blank struct{ line }

func (b blank) Fill(batch replica.Arrays, samples []int) error {
	if slices.Max(batch["x"].Float32) != 0 {
		return errors.New("the batch is not blank")
	}
	return b.line.Fill(batch, samples)
}

func TestFillStartsFromZeros(t *testing.T) {
	model := Model{Build: linear(1), Train: blank{line{n: 64}}, Test: blank{line{n: 20}}, Config: "{steps: 5, prefetch: true}"}
	must.Do(t, Train(t.Context(), model, []string{"--out", t.TempDir()}))
}

func TestPrefetchFillsDuringAStep(t *testing.T) {
	const steps = 3
	filled := make(chan struct{}, steps)
	// Each step but the last waits, on the device, for the batch of the one after it.
	wait := replica.CustomOp{Name: "wait", Forward: func(ctx context.Context, c *replica.Call) error {
		for len(filled) < min(c.Step+2, steps) && ctx.Err() == nil {
			runtime.Gosched()
		}
		return ctx.Err()
	}}
	model := Model{Config: "{steps: 3, prefetch: true, op_timeout: 1m}"}
	model.Train = line{64, func([]int) error {
		filled <- struct{}{}
		return nil
	}}
	model.Build = func(g *replica.Graph, batch int) Outputs {
		zero := g.Custom(wait, []replica.Tensor{g.Scalar(0)}, replica.Spec{DType: replica.Float32, Shape: []int{batch}})[0]
		return Outputs{Loss: linear(1)(g, batch).Loss.Add(zero)}
	}
	must.Do(t, Train(t.Context(), model, []string{"--out", t.TempDir()}))
}

func TestAProgramResumesItsOwnModelOnly(t *testing.T) {
	r, whole := run{t, t.TempDir()}, run{t, t.TempDir()}
	model := Model{Build: linear(1), Train: line{n: 64}, Test: line{n: 5}, Config: "optimizer: {type: sgd, lr: 0.5}"}
	must.Do(t, Train(t.Context(), model, []string{"--out", whole.dir, "--set", "optimizer.lr=0.1", "--set", "steps=9"}))
	must.Do(t, Train(t.Context(), model, []string{"--out", r.dir, "--set", "optimizer.lr=0.1", "--set", "steps=4"}))
	must.Do(t, Train(t.Context(), model, []string{"--out", r.dir, "--resume", "--set", "steps=9"}))
	if s := r.summary(); s.WeightsSHA256 != whole.hash() || s.TestLoss == nil || s.TestAccuracy != nil {
		t.Errorf("the summary is %+v", s)
	}
	if recorded := r.read(record.ConfigFile); !strings.Contains(recorded, "type: sgd\n  lr: 0.1\n") {
		t.Errorf("the config is:\n%s", recorded)
	}
	model.Build = linear(2)
	refused(t, Train(t.Context(), model, []string{"--out", r.dir, "--resume"}), fault.Input, "fit.weight has shape [1 1], and the model needs [2 1]")
	_, err := r.resume(0)
	refused(t, err, fault.Input, "only the program that defines that model")
}

func TestAProgramsMistakesAreExplained(t *testing.T) {
	altered := func(change func(*replica.Graph, *Outputs)) Model {
		return Model{Train: line{n: 64}, Build: func(g *replica.Graph, batch int) Outputs {
			out := linear(1)(g, batch)
			change(g, &out)
			return out
		}}
	}
	sound := altered(func(*replica.Graph, *Outputs) {})
	for want, c := range map[string]struct {
		model Model
		args  []string
	}{
		"do not take its mean":   {model: altered(func(_ *replica.Graph, o *Outputs) { o.Loss = o.Loss.Mean() })},
		"Labels must be int32":   {model: altered(func(_ *replica.Graph, o *Outputs) { o.Labels = o.Loss })},
		"input z has shape [3]":  {model: altered(func(g *replica.Graph, _ *Outputs) { g.Input("z", replica.Float32, 3) })},
		"program_test.go:":       {model: altered(func(_ *replica.Graph, o *Outputs) { o.Loss = o.Loss.Reshape(3) })},
		"data.train does not":    {sound, []string{"--set", "data.train=x.csv"}},
		"brings its own model":   {sound, []string{"--set", "model.type=mlp"}},
		"needs test data":        {sound, []string{"--set", "evaluation.every_steps=1"}},
		"not defined: -steps":    {sound, []string{"--steps", "3"}},
		`unexpected argument "x`: {sound, []string{"x"}},
	} {
		refused(t, Train(t.Context(), c.model, append([]string{"--out", t.TempDir()}, c.args...)), fault.Input, want)
	}

	broken := errors.New("no such sample")
	sound.Train = line{64, func([]int) error { return broken }}
	if err := Train(t.Context(), sound, []string{"--out", t.TempDir()}); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
