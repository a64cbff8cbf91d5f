package collective

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polaunch/polaunch/collective/internal/shm"
)

// Status is what a rank is doing, or last did.
type Status struct {
	Rank    int           // in the world
	Calls   int64         // operations begun, on all its groups
	Op      string        // the newest, such as "allreduce #12 (sum of 1024 float32)"
	Active  bool          // it is inside that operation
	Elapsed time.Duration // since it entered the operation, or else since it left
	Waiting []int         // world ranks that it waits for
	// SharesCore is set if the host has more ranks than cores, or the process more than GOMAXPROCS.
	SharesCore bool
}

// Traffic counts payload bytes by the way they went.
type Traffic struct{ SharedMemory, NATS, TCP int64 }

// activity is the part of a group that other goroutines watch.
type activity struct {
	transferPeer atomic.Int32 // the peer of a Send or Recv, plus 1
	transfers    atomic.Uint64
	networkBytes atomic.Int64

	mu          sync.Mutex      // also guards writes of group.header
	ctx         context.Context // of the running operation, or nil
	changed     time.Duration   // when it last entered or left one; 0 until someone looks, if that was not timed
	timed       bool            // the running operation counts as busy, from changed on
	busy        time.Duration
	sharedBytes int64
}

// epoch lets time.Since read the monotonic clock alone.
var epoch = time.Now()

// enter begins an operation. Reading the clock twice would take a seventh of a small one
// within a node, so that is timed only once it has to wait.
func (g *group) enter(ctx context.Context, h *shm.Call) {
	g.mu.Lock()
	g.header, g.ctx, g.changed = *h, ctx, 0
	g.mu.Unlock()
	if max(h.InLen, h.OutLen) > smallCall || len(g.ins) < len(g.ranks) {
		g.startTiming()
	}
}

func (g *group) startTiming() {
	if !g.timed {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.changed, g.timed = time.Since(epoch), true
	}
}

func (g *group) leave() {
	var now time.Duration
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.timed {
		now = time.Since(epoch)
		g.busy += now - g.changed
	}
	g.sharedBytes += g.moved
	g.ctx, g.changed, g.timed, g.moved = nil, now, false, 0
}

// A snapshot is a copy of a group's activity.
type snapshot struct {
	header        shm.Call
	ctx           context.Context
	changed, busy time.Duration
	sharedBytes   int64
}

func (g *group) snapshot() snapshot {
	g.mu.Lock()
	defer g.mu.Unlock()
	seen := snapshot{g.header, g.ctx, g.changed, g.busy, g.sharedBytes}
	if g.timed {
		seen.busy += time.Since(epoch) - g.changed
	} else if g.changed == 0 { // the watchdog looks at each tick
		g.changed = time.Since(epoch)
		seen.changed = g.changed
	}
	return seen
}

// awaited returns the world ranks that a running operation is held up by.
func (g *group) awaited() (ranks []int) {
	if peer := g.transferPeer.Load(); peer > 0 {
		return []int{g.ranks[peer-1]}
	}
	for place, peer := range g.localRanks() {
		if g.endpoint.Behind(place) {
			ranks = append(ranks, g.ranks[peer])
		}
	}
	slices.Sort(ranks)
	return ranks
}

// Status describes this process's ranks. A rank that is in operations on several
// groups is described by the oldest.
func (w *World) Status() []Status {
	w.mu.RLock()
	defer w.mu.RUnlock()
	list, first := make([]Status, len(w.roots)), w.first[w.config.Index]
	for i := range list {
		list[i].Rank, list[i].Calls = first+i, w.retired[i].calls
		list[i].SharesCore = !w.waiting.Spin || len(list) > runtime.GOMAXPROCS(0)
	}
	for _, g := range w.groups {
		s, seen := &list[g.ranks[g.rank]-first], g.snapshot()
		active, elapsed := seen.ctx != nil, time.Since(epoch)-seen.changed
		s.Calls += int64(seen.header.Seq)
		switch {
		case seen.header.Seq == 0:
		case active:
			if !s.Active || elapsed > s.Elapsed {
				s.Op, s.Active, s.Elapsed, s.Waiting = describe(seen.header), true, elapsed, g.awaited()
			}
		case !s.Active && (s.Op == "" || elapsed < s.Elapsed):
			s.Op, s.Elapsed = describe(seen.header), elapsed
		}
	}
	return list
}

// Busy returns how long one of this process's ranks has been inside operations,
// on all its groups, less those that took a few microseconds. It is cheap enough to call on every step.
func (w *World) Busy(local int) (busy time.Duration) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	busy = w.retired[local].busy
	for _, g := range w.groups {
		if g.ranks[g.rank] == w.first[w.config.Index]+local {
			busy += g.snapshot().busy
		}
	}
	return busy
}

// BytesSent returns the payload that this process has moved between ranks. In
// shared memory that is what its ranks read from or wrote to others' buffers.
func (w *World) BytesSent() (t Traffic) {
	network := &t.NATS
	if w.config.Transport == TCP {
		network = &t.TCP
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	for _, closed := range w.retired {
		t.SharedMemory += closed.sharedBytes
		*network += closed.networkBytes
	}
	for _, g := range w.groups {
		t.SharedMemory += g.snapshot().sharedBytes
		*network += g.networkBytes.Load()
	}
	if w.mesh != nil && w.config.Transport != TCP {
		t.TCP = min(w.mesh.DirectBytes(), t.NATS)
		t.NATS -= t.TCP
	}
	return t
}
