package nn

import "github.com/polaunch/polaunch/internal/kernel"

// An Engine is a kernel set, some threads and their scratch memory. It runs one
// routine at a time: give each concurrent pipeline stage its own.
type Engine struct {
	set     kernel.Set
	threads []thread
	pool    pool

	// The current call. Its arguments live here because a closure handed to
	// other goroutines would be allocated on each call.
	task     task
	n, width int
	runPart  func(thread, part int)
	tasks    struct {
		custom      customTask
		elementwise elementwiseTask
		dropout     dropoutTask
		product     productTask
		columns     columnsTask
		softmax     softmaxTask
		entropy     entropyTask
		norm        normTask
		attention   attentionTask
	}
}

// A thread is what one goroutine of an engine owns.
type thread struct {
	kernel.Set
	index   int
	scratch kernel.Scratch
	floats  []float32
}

// A task is a routine with its arguments, ready to run on items [lo, hi).
type task interface {
	run(t *thread, lo, hi int)
}

// New returns an engine that uses the given number of threads, the caller's
// among them. It must be closed if there is more than one.
func New(set kernel.Set, threads int) *Engine {
	e := &Engine{set: set, threads: make([]thread, max(threads, 1))}
	for i := range e.threads {
		e.threads[i].Set, e.threads[i].index = set, i
	}
	e.runPart = func(thread, part int) {
		e.task.run(&e.threads[thread], part*e.width, min((part+1)*e.width, e.n))
	}
	e.pool.start(len(e.threads) - 1)
	return e
}

// Close ends the engine's goroutines. Call it once.
func (e *Engine) Close() { e.pool.stop() }

// Set returns the engine's kernel set.
func (e *Engine) Set() kernel.Set { return e.set }

// Threads returns the number of threads.
func (e *Engine) Threads() int { return len(e.threads) }

// Split calls f on ranges that together cover [0, n), at the same time, and
// waits. Ranges start at multiples of grain, which should be a few
// microseconds' work. thread, below Threads, is the same in no two concurrent
// calls. f must not call the engine; build it once and nothing is allocated.
func (e *Engine) Split(n, grain int, f func(thread, lo, hi int)) {
	e.tasks.custom = f
	e.split(e.tasks.custom, n, grain)
}

type customTask func(thread, lo, hi int)

func (f customTask) run(t *thread, lo, hi int) { f(t.index, lo, hi) }

// elementGrain is the least number of elements worth handing to another thread.
const elementGrain = 8192

// rowGrain is elementGrain in rows.
func rowGrain(cols int) int { return ceilDiv(elementGrain, cols) }

// split gives each thread one range of the task. The caller usually takes the
// first, so consecutive layers find their rows in the cache that wrote them.
func (e *Engine) split(t task, n, grain int) {
	width := ceilDiv(n, grain*len(e.threads)) * grain
	if width >= n {
		t.run(&e.threads[0], 0, n)
		return
	}
	e.task, e.n, e.width = t, n, width
	e.pool.run(ceilDiv(n, width), e.runPart)
}

// buffer returns n floats of the thread's own, with undefined contents.
func (t *thread) buffer(n int) []float32 {
	if len(t.floats) < n {
		t.floats = make([]float32, n)
	}
	return t.floats[:n]
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func row(x []float32, i, cols int) []float32 { return x[i*cols:][:cols] }
