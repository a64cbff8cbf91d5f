package mpi

import (
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

// Config describes one host's part in an attempt.
type Config struct {
	Plan      plan.Plan
	Host      int
	Hostnames []string // by host
	Interface string   // that reaches the other hosts, or empty
	// OneMachine says that all hosts are this machine. To MPI they are then one node, as under mpirun.
	OneMachine bool
	// Oversubscribed says that this machine has more ranks than cores, so that a rank must yield while it waits.
	Oversubscribed bool
	Program        control.Program
	// Name is the same on all hosts, and a secret of the attempt: it is all that a PMIx client shows.
	Name string
	// Dir is for the libraries' shared memory and session files. The world makes it when it is needed.
	Dir string

	// Fence returns when all members have made the same call, and [World.Store] has had their values.
	Fence func(rank int, f control.Fence) error
	// Abort kills a rank that has called MPI_Abort, which MPICH would otherwise let run on.
	Abort func(rank int)
	// Lstopo runs hwloc's scanner for a rank, and reports whether there is one and it succeeded.
	Lstopo func(rank int, args ...string) bool
	// Notice tells the user what a rank does that cannot work.
	Notice func(rank int, text string)
}

// World serves the ranks of one host, until its context ends. It is safe for concurrent use.
type World struct {
	Config
	ctx     context.Context
	nodes   plan.Plan // the ranks that can share memory
	makeDir func() error
	// siteFiles says, by path, whether a file of Open MPI's names a network. Each is read once, and not for each rank.
	siteFiles sync.Map
	scan      sync.Once
	topology  string

	mu      sync.Mutex
	values  map[string][]byte
	changed chan struct{} // closed and replaced when values do
	ranks   map[int]*rank
}

type rank struct {
	control.MPIState
	unsent map[string][]byte
	size   int // of all that it has put
}

// maxValues bounds the bytes that one rank puts.
const maxValues = 16 << 20

// New returns a world in which no rank has spoken.
func New(ctx context.Context, c Config) *World {
	w := &World{Config: c, ctx: ctx, values: map[string][]byte{}, changed: make(chan struct{}), ranks: map[int]*rank{}}
	w.makeDir = sync.OnceValue(w.prepareDir)
	if w.nodes = c.Plan; c.OneMachine {
		w.nodes = plan.Plan{Hosts: make([]plan.Host, 1)}
		for i := range c.Plan.Instances {
			w.nodes.Hosts[0].Instances = append(w.nodes.Hosts[0].Instances, i)
			w.nodes.Instances = append(w.nodes.Instances, plan.Instance{Index: i, LocalIndex: i})
		}
	}
	for _, index := range w.local() {
		w.ranks[index] = &rank{}
	}
	return w
}

func (w *World) local() []int { return w.Plan.Hosts[w.Host].Instances }

// State says how far a rank has come. A nil world has seen nothing.
func (w *World) State(rank int) control.MPIState {
	if w == nil {
		return control.MPIState{}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ranks[rank].MPIState
}

// open is a rank's MPI_Init.
func (w *World) open(rank int) bool {
	if err := w.makeDir(); err != nil {
		w.Notice(rank, "cannot use MPI: "+err.Error())
		return false
	}
	w.setOpen(rank, true)
	return true
}

func (w *World) setOpen(rank int, open bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ranks[rank].Open = open
}

func (w *World) abort(rank, code int) {
	w.mu.Lock()
	w.ranks[rank].Aborted, w.ranks[rank].Code = true, code
	w.mu.Unlock()
	w.Abort(rank)
}

// Store takes values, from this host or from a fence.
func (w *World) Store(values map[string][]byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.Copy(w.values, values)
	close(w.changed)
	w.changed = make(chan struct{})
}

// put makes a value known on this host at once and, if it is public, elsewhere after the rank's next fence.
func (w *World) put(index int, key string, value []byte, public bool) error {
	w.mu.Lock()
	r := w.ranks[index]
	r.size += len(key) + len(value) - len(w.values[key])
	full := r.size > maxValues
	if r.unsent == nil {
		r.unsent = map[string][]byte{}
	}
	if public && !full {
		r.unsent[key] = value
	}
	w.mu.Unlock()
	if full {
		return errors.New("too many values")
	}
	w.Store(map[string][]byte{key: value})
	return nil
}

func (w *World) get(key string, wait bool) (value []byte, found bool) {
	for {
		w.mu.Lock()
		value, found = w.values[key]
		changed := w.changed
		w.mu.Unlock()
		if found || !wait {
			return value, found
		}
		select {
		case <-changed:
		case <-w.ctx.Done():
			return nil, false
		}
	}
}

// fence reports whether all members came. If not, the attempt is over, and the rank gets no
// answer: its library would bury the first cause under errors of its own.
func (w *World) fence(index int, members []int) bool {
	w.mu.Lock()
	f := control.Fence{Members: members, Values: w.ranks[index].unsent}
	w.ranks[index].unsent = nil
	w.mu.Unlock()
	return w.Fence(index, f) == nil
}

const (
	spawning    = "uses MPI_Comm_spawn, which polaunch does not support"
	nameService = "uses MPI's name service, which polaunch does not support"
)
