package machine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
	"github.com/polaunch/polaunch/replica/internal/threadpool"
	"github.com/polaunch/polaunch/replica/internal/update"
)

// Config is what a machine needs besides its program.
type Config struct {
	Group   *collective.Group
	Kernels kernel.Set
	Threads int
	// Plan is the weight update, and nil for inference.
	Plan         *update.Plan
	MicroBatches int
	// SerialUpdate makes the IPUs update their weights in turn instead of together.
	SerialUpdate bool
	// Local is this replica's index among the Locals whose inputs and outputs a call interleaves.
	Local, Locals int

	// Collect has an entry for each of the program's outputs.
	Collect       []Collect
	Stochastic    bool
	NaNOnOverflow bool
	Traps         Traps
	Timeout       time.Duration
	Dump          Dump
	// Host binds a callback or a custom op to the host buffers of its operands and results.
	Host func(op *ir.Op, in, out [][]float32) HostFunc
}

// Machine is one replica's memory and kernels. Its methods are for one goroutine at a time.
type Machine struct {
	// Updater holds the weights and the optimizer's state, and is nil for inference.
	Updater *update.Updater

	p   *ir.Program
	cfg Config
	// slots[v] are the copies of value v, which micro batches use in turn.
	slots    [][][]float32
	ipus     []*ipu
	weightOf map[int]int // from an index in Variables to the optimizer's
	// untrained lists the weights that no gradient reaches.
	untrained  []int
	statistics statistics

	call       Call
	cpuAtStart time.Duration
	overflowed atomic.Bool
	dumper     dumper
	stats      Stats
}

// New builds a machine with its variables at their first values. In training it is collective.
func New(ctx context.Context, p *ir.Program, cfg Config, seed uint64) (_ *Machine, err error) {
	m := &Machine{p: p, cfg: cfg, weightOf: map[int]int{}}
	defer func() {
		if err != nil {
			m.Close()
		}
	}()
	m.makeIPUs()
	if cfg.Plan != nil {
		if m.Updater, err = update.New(ctx, cfg.Plan, cfg.Group, m.updateIPUs()); err != nil {
			return nil, ir.Failf(ir.Link, "", "%w", err)
		}
	}
	m.placeValues()
	m.findStatistics()
	for i := range p.Variables {
		m.initialize(i, seed)
	}
	for i := range p.Phases {
		if err := m.ipuAt(p.Phases[i].IPU).bind(&p.Phases[i]); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// Close ends the machine's goroutines and frees its shared memory. Call it once.
func (m *Machine) Close() {
	if m.Updater != nil {
		m.Updater.Close()
	}
	for _, u := range m.ipus {
		u.close()
	}
}

// Group returns the group of all replicas.
func (m *Machine) Group() *collective.Group { return m.cfg.Group }

// makeIPUs starts the IPUs in use, and shares the threads among them.
func (m *Machine) makeIPUs() {
	for _, phase := range m.p.Phases {
		if m.ipuAt(phase.IPU) == nil {
			m.ipus = append(m.ipus, &ipu{m: m, index: len(m.ipus), number: phase.IPU})
		}
	}
	for i, u := range m.ipus {
		u.IPU = ops.IPU{
			Machine: m, Replicas: m.cfg.Group, NaNOnOverflow: m.cfg.NaNOnOverflow,
			Pool: threadpool.New(m.cfg.Kernels, m.cfg.Threads/len(m.ipus)),
		}
		if i > 0 {
			u.start()
		}
	}
}

func (m *Machine) ipuAt(number int) *ipu {
	for _, u := range m.ipus {
		if u.number == number {
			return u
		}
	}
	return nil
}

// placeValues points every value at the arena or at the optimizer's buffers.
func (m *Machine) placeValues() {
	p := m.p
	arena := make([]float32, p.ArenaLen)
	preferHugePages(arena)
	m.slots = make([][][]float32, len(p.Values))
	for v, place := range p.Places {
		n := p.Values[v].Shape.Len()
		for c := range place.Copies {
			m.slots[v] = append(m.slots[v], arena[place.Offset+c*ir.Padded(n):][:n:n])
		}
	}
	if m.Updater != nil {
		m.placeWeights()
	}
	for v, place := range p.Places {
		m.slots[v] = m.slots[place.Root]
	}
}

func (m *Machine) placeWeights() {
	gradients := map[int]ir.ID{}
	for _, a := range m.p.Accumulators {
		if a.First {
			gradients[a.Variable] = a.Value
		}
	}
	for n, i := range m.p.Weights() {
		m.weightOf[i] = n
		m.slots[m.p.Variables[i].Value] = [][]float32{m.Updater.Weights(n)}
		if v, ok := gradients[i]; ok {
			m.slots[v] = [][]float32{m.Updater.Gradient(n)}
		} else {
			m.untrained = append(m.untrained, n)
		}
	}
}
