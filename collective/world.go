package collective

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/polaunch/polaunch/collective/internal/mesh"
	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/collective/internal/shm"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
)

// A World is one process's membership of a set of ranks. Its methods are safe
// on any goroutine.
type World struct {
	config Config
	topology
	policy       schedule.Policy
	kernels      kernel.Set
	waiting      shm.Waiting
	configDigest uint64 // part of every signature, so that configs that differ are noticed
	arena        *shm.Arena
	mesh         *mesh.Mesh // nil if the world is one node
	roots        []*Group
	timeout      atomic.Int64 // a time.Duration
	matcher      matcher
	noticed      [schedule.NumOps]sync.Once

	// ctx ends, with the error that operations return, when the world fails or
	// closes. Close then waits for the background goroutines.
	ctx        context.Context
	end        context.CancelCauseFunc
	ending     sync.Once
	closing    sync.Once
	background sync.WaitGroup

	mu       sync.RWMutex // held for reading by whatever uses arena outside an operation
	groups   []*group
	retired  []totals // by local rank
	unmapped bool
}

// Connect joins a world, and returns when all its members have.
func Connect(ctx context.Context, c Config) (*World, error) {
	w, err := newWorld(c)
	if err != nil {
		if c.Listener != nil {
			c.Listener.Close()
		}
		return nil, err
	}
	if err := w.join(ctx); err != nil {
		w.Abort(err)
		_ = w.Close()
		return nil, err
	}
	return w, nil
}

// Local returns a world whose ranks all live in this process.
func Local(ranks int) (*World, error) {
	return Connect(context.Background(), Config{Members: []Member{{Ranks: ranks}}})
}

func newWorld(c Config) (w *World, err error) {
	if err := c.complete(); err != nil {
		return nil, err
	}
	w = &World{config: c, topology: newTopology(&c)}
	if w.policy, err = schedule.ParsePolicy(c.Algorithm); err != nil {
		return nil, fault.Mark(fault.Input, err)
	}
	if w.kernels, err = kernel.Choose(c.Kernels); err != nil {
		return nil, fault.Mark(fault.Input, err)
	}
	if err := w.checkAddresses(&c); err != nil {
		return nil, err
	}
	w.SetOpTimeout(c.OpTimeout)
	w.configDigest = hash(w.policy.Levels, w.first, w.nodes)
	if err := w.openArena(); err != nil {
		return nil, err
	}
	w.chooseWaiting()
	w.ctx, w.end = context.WithCancelCause(context.Background())
	w.retired = make([]totals, c.Members[c.Index].Ranks)
	w.openMesh()
	all := make([]int, len(w.memberOf))
	for rank := range all {
		all[rank] = rank
	}
	for local := range c.Members[c.Index].Ranks {
		w.roots = append(w.roots, w.newGroup(hash("world"), all, w.first[c.Index]+local))
	}
	return w, nil
}

func (w *World) openArena() (err error) {
	c := &w.config
	file := c.SharedMemory
	if len(w.nodeMembers(c.Index)) == 1 {
		file = nil
	} else if file == nil {
		return fault.Inputf("several members are on the host %q, so Config.SharedMemory is needed", c.Members[c.Index].Host)
	}
	if w.arena, err = shm.Open(file, len(c.Members), len(w.memberOf)); err != nil {
		return err
	}
	if !w.arena.Enter(c.Index) {
		w.arena.Close()
		return fault.Inputf("member %d has used this shared memory before: each world needs an empty file", c.Index)
	}
	return nil
}

// chooseWaiting suits the ranks' waits to the host's cores, which are all known once its members have joined.
// A member that shares no memory knows only its own.
func (w *World) chooseWaiting() {
	me := w.config.Index
	w.waiting = shm.Waiting{Spin: w.ranksOnHost(me) <= w.arena.Cores(), ShareThread: w.members[me].Ranks >= runtime.GOMAXPROCS(0)}
}

// join waits at a barrier of every member's first rank.
func (w *World) join(ctx context.Context) error {
	w.background.Go(w.watch)
	if w.mesh != nil {
		if err := w.mesh.Listen(ctx); err != nil {
			return fmt.Errorf("%s: %w", w.nameMember(w.config.Index), err)
		}
	}
	g := w.newGroup(hash("join"), w.first[:len(w.config.Members)], w.config.Index)
	if err := g.run(ctx, &call{op: schedule.Barrier, form: joining}); err != nil {
		return err
	}
	w.chooseWaiting()
	if w.mesh != nil {
		w.mesh.Joined()
		if w.waiting.Spin {
			w.mesh.AllowPolling()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.groups = slices.DeleteFunc(slices.Clone(w.groups), func(other *group) bool { return other == g.group })
	return nil
}

// Group returns the group of all ranks, as seen by this process's local'th rank.
func (w *World) Group(local int) *Group { return w.roots[local] }

// Each calls f for each of this process's ranks, on a goroutine of its own, and
// waits for them. The first error aborts the world, and is returned.
func (w *World) Each(f func(g *Group) error) error {
	var running sync.WaitGroup
	var once sync.Once
	var first error
	for _, g := range w.roots {
		running.Go(func() {
			err := errors.New("a rank's goroutine exited without returning")
			defer func() {
				if err != nil {
					once.Do(func() { first = err })
					w.Abort(err)
				}
			}()
			err = f(g)
		})
	}
	running.Wait()
	return first
}

var errClosed = errors.New("the collective world is closed")

// Close leaves the world, and aborts it if an operation is under way. Ranks that
// then wait for this process get an error. Buffers from Alloc stay valid until
// they are freed.
func (w *World) Close() error {
	w.closing.Do(func() {
		if slices.ContainsFunc(w.Status(), func(s Status) bool { return s.Active }) {
			w.Abort(errClosed)
		}
		_ = w.stop(errClosed, nil, false)
		w.matcher.reading.Do(func() {}) // no reader starts after this
		w.background.Wait()
		for _, g := range w.allGroups() {
			g.running.Lock()
			defer g.running.Unlock()
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.unmapped = true
		w.arena.Close()
	})
	return nil
}

// inNode reports whether a member shares memory with this process.
func (w *World) inNode(member int) bool { return w.nodes[member] == w.nodes[w.config.Index] }

func (w *World) allGroups() []*group {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.groups
}
