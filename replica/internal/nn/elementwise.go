package nn

import (
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/random"
)

// Unary runs a kernel of one operand, such as kernel.Set.GELU, on all threads.
func (e *Engine) Unary(f func(s kernel.Set, dst, x []float32), dst, x []float32) {
	e.tasks.elementwise = elementwiseTask{unary: f, dst: dst, a: x}
	e.split(&e.tasks.elementwise, len(dst), elementGrain)
}

// Binary runs a kernel of two operands, such as kernel.Set.Add or
// kernel.Set.GELUGrad, on all threads. A b shorter than dst is repeated, as a
// bias is over rows.
func (e *Engine) Binary(f func(s kernel.Set, dst, a, b []float32), dst, a, b []float32) {
	e.tasks.elementwise = elementwiseTask{binary: f, dst: dst, a: a, b: b}
	e.split(&e.tasks.elementwise, len(dst), elementGrain)
}

type elementwiseTask struct {
	unary     func(s kernel.Set, dst, x []float32)
	binary    func(s kernel.Set, dst, a, b []float32)
	dst, a, b []float32
}

func (k *elementwiseTask) run(t *thread, lo, hi int) {
	if k.unary != nil {
		k.unary(t.Set, k.dst[lo:hi], k.a[lo:hi])
		return
	}
	for lo < hi {
		b := k.b[lo%len(k.b):]
		n := min(hi-lo, len(b))
		k.binary(t.Set, k.dst[lo:lo+n], k.a[lo:lo+n], b[:n])
		lo += n
	}
}

// Dropout is [kernel.Set.Dropout] on all threads. The same call on a gradient
// is the backward pass.
func (e *Engine) Dropout(y, x []float32, rate float32, stream random.Stream, first uint64) {
	e.tasks.dropout = dropoutTask{y, x, rate, stream, first}
	e.split(&e.tasks.dropout, len(y), elementGrain)
}

type dropoutTask struct {
	y, x   []float32
	rate   float32
	stream random.Stream
	first  uint64
}

func (k *dropoutTask) run(t *thread, lo, hi int) {
	t.Dropout(k.y[lo:hi], k.x[lo:hi], k.rate, k.stream, k.first+uint64(lo))
}
