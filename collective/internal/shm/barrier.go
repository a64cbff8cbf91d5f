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
func (s *Endpoint) Sync() bool {
	if !s.Waiting.Spin {
		defer func() { s.left = time.Since(epoch) }()
	}
	s.syncs++
	s.record.syncs.Store(s.syncs)
	if s.Here == 1 {
		return s.waitForProcesses()
	}
	if s.localBarrier.arrivals.Add(1) != s.syncs*uint32(s.Here) {
		return s.waitForLocalRanks()
	}
	if s.Processes > 1 && !s.waitForProcesses() {
		return false
	}
	s.localBarrier.opened.Store(s.syncs)
	if s.localBarrier.sleepers.Load() > 0 {
		s.localBarrier.wake()
	}
	return true
}

// Await is a barrier, apart from Sync, that a rank leaves after about limit whether
// or not the others have come. It reports whether they have.
func (s *Endpoint) Await(limit time.Duration) bool {
	s.awaits++
	h, goal := s.header, s.awaits*uint32(s.Endpoints)
	if h.intents.Add(1) == goal {
		s.release()
		return true
	}
	if limit <= 0 {
		return false
	}
	if s.spin(&h.intents, goal) || s.yield(&h.intents, goal) {
		return true
	}
	if s.Waiting.ShareThread || !rawSleeper.TryLock() {
		return false
	}
	defer rawSleeper.Unlock()
	h.sleepers.Add(1)
	defer h.sleepers.Add(-1)
	for start := time.Now(); time.Since(start) < limit && !s.arena.halted(); {
		seen := h.futex.Load()
		if reached(&h.intents, goal) {
			return true
		}
		sleepRaw(&h.futex, seen)
	}
	return false
}

// release is for the last to arrive at a barrier. It wakes those that sleep.
func (s *Endpoint) release() {
	h := s.header
	if h.sleepers.Load() > 0 {
		h.wake()
	}
}

func reached(counter *atomic.Uint32, goal uint32) bool { return int32(counter.Load()-goal) >= 0 }

func (l *segment) spin(counter *atomic.Uint32, goal uint32) bool {
	for i := 0; l.Waiting.Spin && i < spins; i++ {
		if reached(counter, goal) {
			return true
		}
	}
	return false
}

// yield polls for a while, giving the core to whoever can use it.
func (s *Endpoint) yield(counter *atomic.Uint32, goal uint32) bool {
	if s.skipYields > 0 {
		s.skipYields--
		return false
	}
	start := time.Since(epoch)
	last, slack := start, s.slack(start)
	for i := 0; !reached(counter, goal); i++ {
		if last-start > maxYielding+slack || i > spins { // under testing/synctest the clock stands still
			return false
		}
		if s.Waiting.ShareThread {
			runtime.Gosched()
		}
		yieldCore()
		before := last
		if last = time.Since(epoch); last-before > longYield+slack {
			s.backoff = min(2*s.backoff+1, maxBackoff)
			s.skipYields = s.backoff
			return false
		}
	}
	s.backoff -= (s.backoff + 15) / 16
	return true
}

// slack is how long the others may need where they take turns on the cores: each
// about as long as this rank has worked since its last Sync. A yield to them is not lost.
func (s *Endpoint) slack(now time.Duration) time.Duration {
	if s.Waiting.Spin {
		return 0
	}
	return min((now-s.left)*time.Duration(s.Processes), maxSlack)
}

// epoch lets time.Since read the monotonic clock alone.
var epoch = time.Now()

func (s *Endpoint) waitForProcesses() bool {
	h, goal := s.header, s.syncs*uint32(s.Processes)
	if h.arrivals.Add(1) == goal {
		s.release()
		return true
	}
	if s.spin(&h.arrivals, goal) {
		return true
	}
	if s.Waits(); s.yield(&h.arrivals, goal) {
		return true
	}
	h.sleepers.Add(1)
	defer h.sleepers.Add(-1)
	for first := true; ; first = false {
		futex := h.futex.Load()
		if reached(&h.arrivals, goal) {
			return true
		}
		if s.arena.halted() {
			return false
		}
		if oversubscribed := !s.Waiting.Spin; first && oversubscribed && !s.Waiting.ShareThread && rawSleeper.TryLock() {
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

func (g *localBarrier) init() { g.changed.L = &g.mu }

func (g *localBarrier) wake() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changed.Broadcast()
}

func (s *Endpoint) waitForLocalRanks() bool {
	g := &s.localBarrier
	if s.spin(&g.opened, s.syncs) {
		return true
	}
	if s.Waits(); s.Waiting.Spin && s.yield(&g.opened, s.syncs) {
		return true
	}
	g.sleepers.Add(1)
	defer g.sleepers.Add(-1)
	g.mu.Lock()
	defer g.mu.Unlock()
	for !reached(&g.opened, s.syncs) {
		if s.arena.halted() {
			return false
		}
		g.changed.Wait()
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
	for _, l := range a.segments {
		l.header.wake()
		l.localBarrier.wake()
	}
}
