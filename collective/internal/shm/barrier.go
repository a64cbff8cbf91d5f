package shm

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Waiting says how a rank should pass the time at a Sync.
type Waiting struct {
	Spin bool // every rank of the host can have a core
	// ShareThread is set if the process's ranks can fill all its Go processors,
	// so that its other goroutines run only when a rank gives way.
	ShareThread bool
}

const (
	spins = 4000 // a microsecond or two
	// maxYielding is how long a rank yields before it sleeps. Waking a sleeper costs
	// tens of microseconds, on both sides.
	maxYielding = 400 * time.Microsecond
	// A yield this long gave a whole time slice to a busy process. A sleeper would
	// have been woken sooner, so up to maxBackoff of the next waits do not yield.
	longYield  = time.Millisecond
	maxBackoff = 255
	// maxSlack bounds what an oversubscribed host adds to maxYielding and longYield.
	maxSlack = 10 * time.Millisecond
)

// Sync waits until every rank of the segment has made as many Syncs as this one.
// It returns false if the node has failed or this process has called Stop.
//
// A process's ranks meet at its local barrier, and the last to arrive meets the other
// processes. So one thread at most is ever in the kernel for a process, and the
// race detector sees the order among its goroutines.
func (e *Endpoint) Sync() bool {
	if !e.Waiting.Spin {
		defer func() { e.left = time.Since(epoch) }()
	}
	e.syncs++
	e.record.syncs.Store(e.syncs)
	if e.Here == 1 {
		return e.waitForProcesses()
	}
	if e.localBarrier.arrivals.Add(1) != e.syncs*uint32(e.Here) {
		return e.waitForLocalRanks()
	}
	if e.Processes > 1 && !e.waitForProcesses() {
		return false
	}
	e.localBarrier.opened.Store(e.syncs)
	if e.localBarrier.sleepers.Load() > 0 {
		e.localBarrier.wake()
	}
	return true
}

// Await is a barrier, apart from Sync, that a rank leaves after about limit whether
// or not the others have come. It reports whether they have.
func (e *Endpoint) Await(limit time.Duration) bool {
	e.awaits++
	h, goal := e.header, e.awaits*uint32(e.Endpoints)
	if h.intents.Add(1) == goal {
		e.release()
		return true
	}
	if limit <= 0 {
		return false
	}
	if e.spin(&h.intents, goal) || e.yield(&h.intents, goal) {
		return true
	}
	if e.Waiting.ShareThread || !rawSleeper.TryLock() {
		return false
	}
	defer rawSleeper.Unlock()
	h.sleepers.Add(1)
	defer h.sleepers.Add(-1)
	for start := time.Now(); time.Since(start) < limit && !e.arena.halted(); {
		seen := h.futex.Load()
		if reached(&h.intents, goal) {
			return true
		}
		sleepRaw(&h.futex, seen)
	}
	return false
}

// release is for the last to arrive at a barrier. It wakes those that sleep.
func (e *Endpoint) release() {
	if e.header.sleepers.Load() > 0 {
		e.header.wake()
	}
}

func reached(counter *atomic.Uint32, goal uint32) bool { return int32(counter.Load()-goal) >= 0 }

func (s *segment) spin(counter *atomic.Uint32, goal uint32) bool {
	for i := 0; s.Waiting.Spin && i < spins; i++ {
		if reached(counter, goal) {
			return true
		}
	}
	return false
}

// yield polls for a while, giving the core to whoever can use it.
func (e *Endpoint) yield(counter *atomic.Uint32, goal uint32) bool {
	if e.skipYields > 0 {
		e.skipYields--
		return false
	}
	start := time.Since(epoch)
	last, slack := start, e.slack(start)
	for i := 0; !reached(counter, goal); i++ {
		if last-start > maxYielding+slack || i > spins { // under testing/synctest the clock stands still
			return false
		}
		if e.Waiting.ShareThread {
			runtime.Gosched()
		}
		yieldCore()
		before := last
		if last = time.Since(epoch); last-before > longYield+slack {
			e.backoff = min(2*e.backoff+1, maxBackoff)
			e.skipYields = e.backoff
			return false
		}
	}
	e.backoff -= (e.backoff + 15) / 16
	return true
}

// slack is how long the others may need where they take turns on the cores: each
// about as long as this rank has worked since its last Sync. A yield to them is not lost.
func (e *Endpoint) slack(now time.Duration) time.Duration {
	if e.Waiting.Spin {
		return 0
	}
	return min((now-e.left)*time.Duration(e.Processes), maxSlack)
}

// epoch lets time.Since read the monotonic clock alone.
var epoch = time.Now()

func (e *Endpoint) waitForProcesses() bool {
	h, goal := e.header, e.syncs*uint32(e.Processes)
	if h.arrivals.Add(1) == goal {
		e.release()
		return true
	}
	if e.spin(&h.arrivals, goal) {
		return true
	}
	e.Waits()
	if e.yield(&h.arrivals, goal) {
		return true
	}
	h.sleepers.Add(1)
	defer h.sleepers.Add(-1)
	for first := true; ; first = false {
		futex := h.futex.Load()
		if reached(&h.arrivals, goal) {
			return true
		}
		if e.arena.halted() {
			return false
		}
		if oversubscribed := !e.Waiting.Spin; first && oversubscribed && !e.Waiting.ShareThread && rawSleeper.TryLock() {
			sleepRaw(&h.futex, futex)
			rawSleeper.Unlock()
			continue
		}
		runtime.Gosched() // a thread in the kernel keeps its Go processor for a while
		sleep(&h.futex, futex)
	}
}

// rawSleeper leaves the process's other goroutines a Go processor, since sleepRaw keeps its own.
var rawSleeper sync.Mutex

func (h *segmentHeader) wake() {
	h.futex.Add(1)
	wakeAll(&h.futex)
}

// A localBarrier is where the ranks of one process wait for the last of them.
type localBarrier struct {
	arrivals atomic.Uint32
	opened   atomic.Uint32 // the newest Sync that is complete
	sleepers atomic.Int32
	mu       sync.Mutex
	changed  sync.Cond
}

func (b *localBarrier) init() { b.changed.L = &b.mu }

func (b *localBarrier) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changed.Broadcast()
}

func (e *Endpoint) waitForLocalRanks() bool {
	b := &e.localBarrier
	if e.spin(&b.opened, e.syncs) {
		return true
	}
	e.Waits()
	if e.Waiting.Spin && e.yield(&b.opened, e.syncs) {
		return true
	}
	b.sleepers.Add(1)
	defer b.sleepers.Add(-1)
	b.mu.Lock()
	defer b.mu.Unlock()
	for !reached(&b.opened, e.syncs) {
		if e.arena.halted() {
			return false
		}
		b.changed.Wait()
	}
	return true
}

func (a *Arena) halted() bool { return a.stopped.Load() || a.Failed() }

// Stop ends this process's Syncs, now and later. After Fail it also wakes the
// other processes that sleep in its segments.
func (a *Arena) Stop() {
	a.stopped.Store(true)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.segments {
		s.header.wake()
		s.localBarrier.wake()
	}
}
