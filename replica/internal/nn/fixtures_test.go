package nn

import (
	"math"
	"testing"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/random"
)

func newEngine(t testing.TB, set kernel.Set, threads int) *Engine {
	e := New(set, threads)
	t.Cleanup(e.Close)
	return e
}

func eachSet(t *testing.T, test func(t *testing.T, e *Engine)) {
	t.Helper()
	for _, set := range kernel.Available() {
		t.Run(set.String(), func(t *testing.T) { test(t, newEngine(t, set, 2)) })
	}
}

func numbers(seed random.Stream, n int) []float32 {
	x := make([]float32, n)
	seed.FillUniform(x, 0, -2, 2)
	return x
}

// garbage is an output that a routine must overwrite.
func garbage(n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(math.NaN())
	}
	return x
}

func wide(x []float32) []float64 {
	y := make([]float64, len(x))
	for i, v := range x {
		y[i] = float64(v)
	}
	return y
}

func mustBeClose(t *testing.T, what string, got []float32, want []float64) {
	t.Helper()
	for i, w := range want {
		if !(math.Abs(float64(got[i])-w) <= 3e-6*(1+math.Abs(w))) {
			t.Fatalf("%s[%d] is %.8g, want %.8g", what, i, got[i], w)
		}
	}
}

// gradient differentiates Σ dy*f(x) by central differences in float64.
func gradient(f func(x []float64) []float64, at, dy []float32) []float64 {
	const h = 1e-5
	x, dx := wide(at), make([]float64, len(at))
	for i, v := range x {
		x[i] = v + h
		above := f(x)
		x[i] = v - h
		for j, below := range f(x) {
			dx[i] += float64(dy[j]) * (above[j] - below) / (2 * h)
		}
		x[i] = v
	}
	return dx
}
