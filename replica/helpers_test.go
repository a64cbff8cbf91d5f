package replica_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// options applies YAML flow mappings, without their braces, to the defaults.
func options(t testing.TB, settings ...string) replica.Options {
	t.Helper()
	o := replica.DefaultOptions()
	for _, s := range settings {
		must.Do(t, yaml.Load([]byte("{"+s+"}"), &o, yaml.WithKnownFields()))
	}
	return o
}

func compiled(t testing.TB, g *replica.Graph, settings ...string) *replica.Executable {
	t.Helper()
	exe, err := replica.Compile(g, options(t, settings...))
	must.Do(t, err)
	return exe
}

func attach(t testing.TB, exe *replica.Executable) *replica.Executable {
	t.Helper()
	must.Do(t, exe.Attach(t.Context(), replica.Device{Threads: 1}))
	t.Cleanup(exe.Close)
	return exe
}

func attached(t testing.TB, g *replica.Graph, settings ...string) *replica.Executable {
	t.Helper()
	return attach(t, compiled(t, g, settings...))
}

func run(t testing.TB, exe *replica.Executable, inputs any) *replica.Results {
	t.Helper()
	results, err := exe.Run(t.Context(), inputs)
	must.Do(t, err)
	return results
}

// failsWith checks that err is a [*replica.Error] whose text has all the parts.
func failsWith(t testing.TB, err error, parts ...string) replica.Error {
	t.Helper()
	e, ok := errors.AsType[*replica.Error](err)
	if !ok {
		t.Fatalf("got %v, want a replica.Error with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
	return *e
}

func same[T comparable](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// near allows the tolerance both absolutely and relatively.
func near(got, want, tolerance float64) bool {
	return math.Abs(got-want) <= tolerance*(1+math.Abs(want))
}

func floats(values ...float32) replica.Array { return replica.Array{Float32: values} }

func ints(values ...int32) replica.Array { return replica.Array{Int32: values} }

func elements(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

func uniform(seed uint64, n int, low, high float32) []float32 {
	rng, values := rand.New(rand.NewPCG(seed, 1)), make([]float32, n)
	for i := range values {
		values[i] = low + (high-low)*rng.Float32()
	}
	return values
}

func sgd(lr float64) optimizer.Config {
	return optimizer.Config{Type: optimizer.SGD, Values: optimizer.Values{LR: &lr}}
}

func adamw() optimizer.Config {
	return optimizer.Config{Type: optimizer.AdamW, Values: optimizer.Values{LR: new(0.003)}, MaxGradNorm: 1}
}

func weight(t testing.TB, exe *replica.Executable, name string) []float32 {
	t.Helper()
	for _, w := range exe.Weights() {
		if w.Name == name {
			return w.Float32
		}
	}
	t.Fatalf("no weight %s", name)
	return nil
}

func digest(exe *replica.Executable) string {
	h := sha256.New()
	for _, w := range exe.Weights() {
		h.Write(safetensors.Bytes(w.Float32))
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:8])
}

// transformer is a GPT-2 with tied embeddings.
type transformer struct {
	batch, context, width, layers, vocabulary int
	dropout                                   float32
}

func smallTransformer() transformer {
	return transformer{batch: 2, context: 12, width: 24, layers: 3, vocabulary: 37, dropout: 0.1}
}

func (m transformer) logits(g *replica.Graph) replica.Tensor {
	g.Layer("embed")
	table := g.Weight("wte", replica.Normal(0.02), m.vocabulary, m.width)
	x := table.Gather(g.Input("tokens", replica.Int32, m.batch, m.context))
	x = x.Add(g.Weight("wpe", replica.Normal(0.02), m.context, m.width)).Dropout(m.dropout)
	for i := range m.layers {
		h := fmt.Sprint("h", i)
		g.Layer(h)
		mixed := x.LayerNorm(h+".ln_1").Dense(h+".qkv", 3*m.width).CausalAttention(2)
		x = x.Add(mixed.Dense(h+".proj", m.width).Dropout(m.dropout))
		hidden := x.LayerNorm(h+".ln_2").Dense(h+".fc", 4*m.width).GELU()
		x = x.Add(hidden.Dense(h+".out", m.width).Dropout(m.dropout))
	}
	g.Layer("head")
	return x.LayerNorm("ln_f").MatMulT(table).Named("logits")
}

func (m transformer) training(opt optimizer.Config) *replica.Graph {
	g := replica.NewGraph()
	logits := m.logits(g)
	g.Minimize(logits.CrossEntropy(g.Input("targets", replica.Int32, m.batch, m.context)).Mean(), opt)
	return g
}

// batches returns micro batches first to first+n of an endless stream, in which each target is its token plus one.
func (m transformer) batches(first, n int) replica.Arrays {
	var tokens, targets []int32
	for batch := first; batch < first+n; batch++ {
		for _, x := range uniform(uint64(batch), m.batch*m.context, 0, float32(m.vocabulary-1)) {
			tokens, targets = append(tokens, int32(x)), append(targets, int32(x)+1)
		}
	}
	return replica.Arrays{"tokens": ints(tokens...), "targets": ints(targets...)}
}

// train runs on from the executable's step, and returns the losses of its first replica.
func (m transformer) train(t testing.TB, exe *replica.Executable, o replica.Options, steps int) (losses []float32) {
	t.Helper()
	replicas := max(o.ReplicationFactor, 1)
	perStep := o.GradientAccumulation * replicas
	for end := exe.Step() + steps; exe.Step() < end; {
		n := min(o.BatchesPerStep, end-exe.Step())
		for step := range slices.Chunk(run(t, exe, m.batches(exe.Step()*perStep, n*perStep)).Loss, replicas) {
			losses = append(losses, step[0])
		}
	}
	return losses
}

// trained returns the digest of the weights after three steps.
func (m transformer) trained(t testing.TB, settings ...string) string {
	t.Helper()
	exe := attached(t, m.training(adamw()), settings...)
	m.train(t, exe, options(t, settings...), 3)
	return digest(exe)
}
