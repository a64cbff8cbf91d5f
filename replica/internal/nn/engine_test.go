package nn

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/polaunch/polaunch/internal/kernel"
)

// A routine writes to out, which starts as a copy of the input.
type routine struct {
	name string
	run  func(e *Engine, out []float32)
}

// routines returns a call of everything that is threaded, on tokens×width
// activations, and the input that they share.
func routines(a Attention) ([]routine, []float32) {
	tokens, width := a.Batch*a.Time, a.Heads*a.Dim
	n := tokens * width
	x, dy, gain, stats := numbers(1, 3*n+width*width), numbers(2, n), numbers(3, width), numbers(4, 2*tokens)
	labels := make([]int32, tokens)
	activations, weights := kernel.Dense(x, tokens, width), kernel.Dense(x, width, width)
	forward := func(out []float32) kernel.Product {
		return kernel.Product{C: kernel.Dense(out, tokens, width), A: activations, B: weights.T(), Bias: gain, ReLU: true}
	}
	return []routine{
		{"MatMul", func(e *Engine, out []float32) { e.MatMul(forward(out), kernel.Rounding{}) }},
		{"WideMatMul", func(e *Engine, out []float32) {
			e.MatMul(kernel.Product{C: kernel.Dense(out, width, tokens), A: weights.T(), B: activations.T(), Accumulate: true}, kernel.Rounding{})
		}},
		{"MatMul with half partials", func(e *Engine, out []float32) {
			e.MatMul(forward(out), kernel.Rounding{Format: kernel.BFloat16})
		}},
		{"Unary", func(e *Engine, out []float32) { e.Unary(kernel.Set.GELU, out[:n], x) }},
		{"Binary", func(e *Engine, out []float32) { e.Binary(kernel.Set.Add, out[:n], x, gain) }},
		{"Dropout", func(e *Engine, out []float32) { e.Dropout(out[:n], x, 0.5, 1, 9) }},
		{"Softmax", func(e *Engine, out []float32) { e.Softmax(out[:n], x, width) }},
		{"SoftmaxGrad", func(e *Engine, out []float32) { e.SoftmaxGrad(out[:n], dy, x, width) }},
		{"CrossEntropy", func(e *Engine, out []float32) { e.CrossEntropy(out[:tokens], x[:n], labels) }},
		{"CrossEntropyGrad", func(e *Engine, out []float32) { e.CrossEntropyGrad(out[:n], x[:n], labels, 0.1) }},
		{"LayerNorm", func(e *Engine, out []float32) { e.LayerNorm(out[:n], out[n:], x, gain, gain, 1e-5) }},
		{"LayerNormGrad", func(e *Engine, out []float32) { e.LayerNormGrad(out[:n], dy, x, stats, gain) }},
		{"AddLayerNormGainGrad", func(e *Engine, out []float32) { e.AddLayerNormGainGrad(out[:width], dy, x[:n], stats) }},
		{"AddColumnSums", func(e *Engine, out []float32) { e.AddColumnSums(out[:width], dy) }},
		{"Attention", func(e *Engine, out []float32) { e.Attention(out[:n], x[:3*n], a) }},
		{"AttentionGrad", func(e *Engine, out []float32) { e.AttentionGrad(out[:3*n], dy, x[:3*n], a) }},
	}, x
}

func TestThreadsDoNotChangeTheBits(t *testing.T) {
	all, x := routines(Attention{3, 67, 5, 19})
	for _, set := range kernel.Available() {
		engines := []*Engine{newEngine(t, set, 1), newEngine(t, set, 2), newEngine(t, set, 7)}
		for _, r := range all {
			want := slices.Clone(x)
			if r.run(engines[0], want); slices.Equal(want, x) {
				t.Errorf("%s did nothing", r.name)
			}
			for _, e := range engines[1:] {
				got := slices.Clone(x)
				e.pool.parts = 0
				if r.run(e, got); !slices.Equal(got, want) {
					t.Errorf("%s differs with %d threads of %s", r.name, e.Threads(), set)
				}
				if e.pool.parts < 2 {
					t.Errorf("%s was not split", r.name)
				}
			}
		}
	}
}

func TestRoutinesDoNotAllocate(t *testing.T) {
	all, x := routines(Attention{3, 67, 5, 19})
	e, out := newEngine(t, kernel.Best(), 1), slices.Clone(x)
	for _, r := range all {
		if allocs := testing.AllocsPerRun(1, func() { r.run(e, out) }); allocs != 0 {
			t.Errorf("%s allocates %v times", r.name, allocs)
		}
	}
	threaded, nothing := newEngine(t, kernel.Best(), 3), func(_, _, _ int) {}
	if allocs := testing.AllocsPerRun(200, func() { threaded.Split(3, 1, nothing) }); allocs != 0 {
		t.Errorf("Split allocates %v times", allocs)
	}
}

func TestSplitCoversEachItemOnce(t *testing.T) {
	e := newEngine(t, kernel.Go, 4)
	busy := make([]atomic.Bool, e.Threads())
	for round := range 3000 {
		visits, grain := make([]int, round%50), 1+round%7
		e.Split(len(visits), grain, func(thread, lo, hi int) {
			if busy[thread].Swap(true) || lo%grain != 0 {
				t.Errorf("thread %d got [%d, %d) with a grain of %d, or is in use", thread, lo, hi, grain)
			}
			for i := lo; i < hi; i++ {
				visits[i]++
			}
			busy[thread].Store(false)
		})
		if slices.ContainsFunc(visits, func(n int) bool { return n != 1 }) {
			t.Fatalf("round %d: visits %v", round, visits)
		}
	}
}

func TestAWorkersPanicReachesTheCaller(t *testing.T) {
	e, started := newEngine(t, kernel.Go, 2), make(chan struct{})
	start := sync.OnceFunc(func() { close(started) })
	defer func() {
		if got := recover(); got != "broken" {
			t.Errorf("recovered %v", got)
		}
		e.Split(2, 1, func(_, _, _ int) {}) // the engine still works
	}()
	e.Split(2, 1, func(thread, _, _ int) {
		if thread == 0 {
			<-started // so the other part is left to the worker
			return
		}
		start()
		panic("broken")
	})
}

// BenchmarkRoutines uses the shapes of one replica of the GPT-2 benchmark.
func BenchmarkRoutines(b *testing.B) {
	all, x := routines(Attention{8, 128, 4, 64})
	for _, r := range all {
		for threads := 1; threads <= 2; threads++ {
			b.Run(fmt.Sprintf("%s/threads=%d", r.name, threads), func(b *testing.B) {
				e, out := newEngine(b, kernel.Best(), threads), slices.Clone(x)
				for b.Loop() {
					r.run(e, out)
				}
			})
		}
	}
}
