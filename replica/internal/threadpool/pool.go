// Package threadpool shares a loop among the threads of one simulated IPU.
//
// Threads divide rows, columns, elements or attention heads, never a sum. So the number of
// threads, and which of them takes which part, changes no bit of any result.
//
// The package imports only internal/kernel.
package threadpool

import "github.com/polaunch/polaunch/internal/kernel"

// A Pool runs one loop at a time: give each concurrent pipeline stage its own.
// Between loops, the caller may use the kernels and the memory of the embedded first thread.
type Pool struct {
	*Thread
	threads []Thread
	workers workers

	// The current loop. It lives here because a closure over it would be allocated on each call.
	body     func(t *Thread, lo, hi int)
	n, width int
	runPart  func(thread, part int)
}

// A Thread is the kernels and the scratch memory of one goroutine.
type Thread struct {
	kernel.Set
	// Index is below [Pool.Threads].
	Index   int
	scratch kernel.Scratch
	floats  []float32
}

// New returns a pool of so many threads, the caller's among them. It must be closed.
func New(set kernel.Set, threads int) *Pool {
	p := &Pool{threads: make([]Thread, max(threads, 1))}
	for i := range p.threads {
		p.threads[i].Set, p.threads[i].Index = set, i
	}
	p.Thread = &p.threads[0]
	p.runPart = func(thread, part int) { p.body(&p.threads[thread], part*p.width, min((part+1)*p.width, p.n)) }
	p.workers.start(len(p.threads) - 1)
	return p
}

// Close ends the pool's goroutines. Call it once.
func (p *Pool) Close() { p.workers.stop() }

// Threads returns the number of threads.
func (p *Pool) Threads() int { return len(p.threads) }

// Split calls body on ranges that together cover [0, n), at the same time, and waits.
// Ranges start at multiples of grain, which should be a few microseconds' work. The caller
// usually takes the first, so consecutive layers find their rows in the cache that wrote them.
// body must not call Split; build it once and nothing is allocated.
func (p *Pool) Split(n, grain int, body func(t *Thread, lo, hi int)) {
	step := grain * len(p.threads)
	width := (n + step - 1) / step * grain
	if width >= n {
		body(p.Thread, 0, n)
		return
	}
	p.body, p.n, p.width = body, n, width
	p.workers.run((n+width-1)/width, p.runPart)
}

// Buffer returns n floats of the thread's own, with undefined contents.
func (t *Thread) Buffer(n int) []float32 {
	if len(t.floats) < n {
		t.floats = make([]float32, n)
	}
	return t.floats[:n]
}

// Aligned is [Thread.Buffer] from the start of a cache line.
func (t *Thread) Aligned(n int) []float32 { return kernel.Aligned(&t.floats, n) }

// Multiply computes a product on this thread.
func (t *Thread) Multiply(p kernel.Product) { t.MatMul(p, &t.scratch) }
