package threadpool

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// spinTime is how long an idle thread polls before it sleeps. It spans the gap
// between two layers, since waking a thread costs as much as a small layer.
const spinTime = 500 * time.Microsecond

// workers run the parts of one job at a time, together with the caller.
// Parts are claimed, not assigned, so the caller never waits for a worker that
// is asleep or has no core, unless it is in the middle of a part.
type workers struct {
	job     func(thread, part int)
	parts   int
	open    atomic.Int64  // parts that nobody has claimed
	pending atomic.Int64  // parts that are not finished
	done    chan struct{} // from whoever finishes the last
	failure atomic.Pointer[any]

	asleep  atomic.Int64
	wake    chan struct{}
	running sync.WaitGroup
}

// start starts the workers, which are threads 1 and up.
func (w *workers) start(n int) {
	w.wake, w.done = make(chan struct{}, n), make(chan struct{}, 1)
	for i := range n {
		w.running.Go(func() {
			for w.await() {
				w.work(i + 1)
			}
		})
	}
}

func (w *workers) stop() {
	close(w.wake)
	w.running.Wait()
}

// run returns when all parts are done. A panic in any part comes out here.
func (w *workers) run(parts int, job func(thread, part int)) {
	w.job, w.parts = job, parts
	w.pending.Store(int64(parts))
	w.open.Store(int64(parts))
	for range min(w.asleep.Load(), int64(parts-1)) {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	w.work(0)
	spin(func() bool { return len(w.done) > 0 })
	<-w.done
	if failure := w.failure.Swap(nil); failure != nil {
		panic(*failure)
	}
}

// work runs parts until none is open. Holding a claim is what makes it safe to
// read the job, since run cannot return before that part is finished.
func (w *workers) work(thread int) {
	for open := w.open.Load(); open > 0; open = w.open.Load() {
		if w.open.CompareAndSwap(open, open-1) {
			w.runPart(thread, w.parts-int(open))
		}
	}
}

func (w *workers) runPart(thread, part int) {
	defer func() {
		if r := recover(); r != nil {
			w.failure.CompareAndSwap(nil, new(r))
		}
		if w.pending.Add(-1) == 0 {
			w.done <- struct{}{}
		}
	}()
	w.job(thread, part)
}

// await returns true when there may be work, and false when the pool has stopped.
func (w *workers) await() bool {
	if spin(func() bool { return w.open.Load() > 0 }) {
		return true
	}
	w.asleep.Add(1)
	defer w.asleep.Add(-1)
	if w.open.Load() > 0 {
		return true
	}
	_, open := <-w.wake
	return open
}

// spin polls for up to spinTime, giving way to other goroutines meanwhile.
func spin(ready func() bool) bool {
	if ready() {
		return true
	}
	for start := time.Now(); time.Since(start) < spinTime; runtime.Gosched() {
		for range 2000 {
			if ready() {
				return true
			}
		}
	}
	return false
}
