package nn

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// spinTime is how long an idle thread polls before it sleeps. It spans the gap
// between two layers, since waking a thread costs as much as a small layer.
const spinTime = 500 * time.Microsecond

// A pool runs the parts of one job at a time on its workers and on the caller.
// Parts are claimed, not assigned, so the caller never waits for a worker that
// is asleep or has no core, unless it is in the middle of a part.
type pool struct {
	job     func(thread, part int)
	parts   int
	open    atomic.Int64  // parts that nobody has claimed
	pending atomic.Int64  // parts that are not finished
	done    chan struct{} // from whoever finishes the last
	failure atomic.Pointer[any]

	asleep  atomic.Int64
	wake    chan struct{}
	workers sync.WaitGroup
}

// start starts the workers, which are threads 1 and up.
func (p *pool) start(workers int) {
	p.wake, p.done = make(chan struct{}, workers), make(chan struct{}, 1)
	for i := range workers {
		p.workers.Go(func() {
			for p.await() {
				p.work(i + 1)
			}
		})
	}
}

func (p *pool) stop() {
	close(p.wake)
	p.workers.Wait()
}

// run returns when all parts are done. A panic in any part comes out here.
func (p *pool) run(parts int, job func(thread, part int)) {
	p.job, p.parts = job, parts
	p.pending.Store(int64(parts))
	p.open.Store(int64(parts))
	for range min(p.asleep.Load(), int64(parts-1)) {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
	p.work(0)
	spin(func() bool { return len(p.done) > 0 })
	<-p.done
	if failure := p.failure.Swap(nil); failure != nil {
		panic(*failure)
	}
}

// work runs parts until none is open. Holding a claim is what makes it safe to
// read the job, since run cannot return before that part is finished.
func (p *pool) work(thread int) {
	for open := p.open.Load(); open > 0; open = p.open.Load() {
		if p.open.CompareAndSwap(open, open-1) {
			p.runPart(thread, p.parts-int(open))
		}
	}
}

func (p *pool) runPart(thread, part int) {
	defer func() {
		if r := recover(); r != nil {
			p.failure.CompareAndSwap(nil, new(r))
		}
		if p.pending.Add(-1) == 0 {
			p.done <- struct{}{}
		}
	}()
	p.job(thread, part)
}

// await returns true when there may be work, and false when the pool has stopped.
func (p *pool) await() bool {
	if spin(func() bool { return p.open.Load() > 0 }) {
		return true
	}
	p.asleep.Add(1)
	defer p.asleep.Add(-1)
	if p.open.Load() > 0 {
		return true
	}
	_, running := <-p.wake
	return running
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
