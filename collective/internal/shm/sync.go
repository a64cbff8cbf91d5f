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
	// patience is how long a rank yields before it sleeps. Waking a sleeper costs
	// tens of microseconds, on both sides.
	patience = 400 * time.Microsecond
	// A yield this long gave a whole time slice to a busy process. A sleeper would
	// have been woken sooner, so up to mostWary of the next waits do not yield.
	longYield = time.Millisecond
	mostWary  = 255
	// mostSlack bounds what a crowded host adds to patience and longYield.
	mostSlack = 10 * time.Millisecond
)

// Sync waits until every rank of the lane has made as many Syncs as this one.
// It returns false if the node has failed or this process has called Stop.
//
// A process's ranks meet at its gate, and the last to arrive meets the other
// processes. So one thread at most is ever in the kernel for a process, and the
// race detector sees the order among its goroutines.
func (s *Seat) Sync() bool {
	if !s.Waiting.Spin {
		defer func() { s.left = time.Since(epoch) }()
	}
	s.syncs++
	s.record.syncs.Store(s.syncs)
	if s.Here == 1 {
		return s.meet()
	}
	if s.gate.arrivals.Add(1) != s.syncs*uint32(s.Here) {
		return s.follow()
	}
	if s.Processes > 1 && !s.meet() {
		return false
	}
	s.gate.opened.Store(s.syncs)
	if s.gate.sleepers.Load() > 0 {
		s.gate.wake()
	}
	return true
}

func reached(counter *atomic.Uint32, goal uint32) bool { return int32(counter.Load()-goal) >= 0 }

func (l *lane) spin(counter *atomic.Uint32, goal uint32) bool {
	for i := 0; l.Waiting.Spin && i < spins; i++ {
		if reached(counter, goal) {
			return true
		}
	}
	return false
}

// yield polls for a while, giving the core to whoever can use it.
func (s *Seat) yield(counter *atomic.Uint32, goal uint32) bool {
	if s.abstain > 0 {
		s.abstain--
		return false
	}
	start := time.Since(epoch)
	last, slack := start, s.slack(start)
	for i := 0; !reached(counter, goal); i++ {
		if last-start > patience+slack || i > spins { // under testing/synctest the clock stands still
			return false
		}
		if s.Waiting.ShareThread {
			runtime.Gosched()
		}
		yieldCore()
		before := last
		if last = time.Since(epoch); last-before > longYield+slack {
			s.wariness = min(2*s.wariness+1, mostWary)
			s.abstain = s.wariness
			return false
		}
	}
	s.wariness -= (s.wariness + 15) / 16
	return true
}

// slack is how long the others may need where they take turns on the cores: each
// about as long as this rank has worked since its last Sync. A yield to them is not lost.
func (s *Seat) slack(now time.Duration) time.Duration {
	if s.Waiting.Spin {
		return 0
	}
	return min((now-s.left)*time.Duration(s.Processes), mostSlack)
}

// epoch lets time.Since read the monotonic clock alone.
var epoch = time.Now()

func (s *Seat) meet() bool {
	h, goal := s.header, s.syncs*uint32(s.Processes)
	if h.arrivals.Add(1) == goal {
		if h.sleepers.Load() > 0 {
			h.ring()
		}
		return true
	}
	if s.spin(&h.arrivals, goal) || s.yield(&h.arrivals, goal) {
		return true
	}
	h.sleepers.Add(1)
	defer h.sleepers.Add(-1)
	for first := true; ; first = false {
		alarm := h.alarm.Load()
		if reached(&h.arrivals, goal) {
			return true
		}
		if s.arena.halted() {
			return false
		}
		if crowded := !s.Waiting.Spin; first && crowded && !s.Waiting.ShareThread && dozing.TryLock() {
			doze(&h.alarm, alarm)
			dozing.Unlock()
			continue
		}
		runtime.Gosched() // a thread in the kernel keeps its Go processor for a while
		sleep(&h.alarm, alarm)
	}
}

// dozing leaves the process's other goroutines a Go processor, since a dozer keeps its own.
var dozing sync.Mutex

func (h *laneHeader) ring() {
	h.alarm.Add(1)
	wakeAll(&h.alarm)
}

// A gate is where the ranks of one process wait for the last of them.
type gate struct {
	arrivals atomic.Uint32
	opened   atomic.Uint32 // the newest Sync that is complete
	sleepers atomic.Int32
	mu       sync.Mutex
	changed  sync.Cond
}

func (g *gate) init() { g.changed.L = &g.mu }

func (g *gate) wake() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changed.Broadcast()
}

func (s *Seat) follow() bool {
	g := &s.gate
	if s.Waiting.Spin && (s.spin(&g.opened, s.syncs) || s.yield(&g.opened, s.syncs)) {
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
// other processes that sleep in its lanes.
func (a *Arena) Stop() {
	a.stopped.Store(true)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, l := range a.lanes {
		l.header.ring()
		l.gate.wake()
	}
}
