package machine

import (
	"context"
	"time"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/nn"
)

// tick asks a lane for its share of one tick, in a flow of count micro batches from the call's first'th on.
// With update set, it asks for the lane's share of the weight update instead.
type tick struct {
	ctx                 context.Context
	index, first, count int
	update              func(lane int)
}

// A lane runs the phases of one IPU.
type lane struct {
	m      *Machine
	index  int // in the machine's lanes
	ipu    int
	engine *nn.Engine
	phases []boundPhase
	ticks  chan tick
	done   chan error

	// Where the lane is. batch counts micro batches from the start of the call, and micro within the step.
	ctx                context.Context
	op                 *ir.Op
	batch, step, micro int

	spare [2][]float32 // for operands that have to be broadcast

	// The rounding in hand, kept here so that roundPart is built only once.
	rounding   kernel.Rounding
	rounded    []float32
	roundPart  func(thread, lo, hi int)
	overflowed []bool // by thread
}

type boundPhase struct {
	*ir.Phase
	ops []boundOp
}

// A kernelFunc computes the lane's current op.
type kernelFunc func(l *lane) error

type boundOp struct {
	op     *ir.Op
	run    kernelFunc
	checks bool // the results are rounded and trapped
	dumped bool
}

func (l *lane) start() {
	l.ticks, l.done = make(chan tick), make(chan error)
	go func() {
		for t := range l.ticks {
			l.done <- l.run(t)
		}
	}()
}

func (l *lane) close() {
	if l.ticks != nil {
		close(l.ticks)
	}
	l.engine.Close()
}

func (l *lane) run(t tick) error {
	if t.update != nil {
		t.update(l.index)
		return nil
	}
	m := l.m
	l.ctx = t.ctx
	for _, phase := range l.phases {
		n, due := m.p.MicroBatchAt(phase.Phase, t.index, t.count)
		if !due {
			continue
		}
		l.batch = t.first + n
		l.step, l.micro = m.call.Step+l.batch/m.cfg.MicroBatches, l.batch%m.cfg.MicroBatches
		for i := range phase.ops {
			if err := l.execute(&phase.ops[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lane) execute(b *boundOp) error {
	l.op = b.op
	start := time.Now()
	if err := b.run(l); err != nil {
		return err
	}
	if l.overran(start) {
		return l.timedOut()
	}
	var err error
	if b.checks {
		err = l.settle()
	}
	if b.dumped {
		l.dump()
	}
	return err
}

// value returns the current micro batch's copy of v.
func (l *lane) value(v ir.ID) []float32 {
	copies := l.m.slots[v]
	return copies[l.batch%len(copies)]
}

func (l *lane) in(i int) []float32 { return l.value(l.op.In[i]) }

func (l *lane) out() []float32 { return l.value(l.op.Out[0]) }

// firstElement is where this micro batch's n elements start in the global batch, which is laid out
// [micro batch][replica]. Random numbers are drawn by that position, whichever replica computes it.
func (l *lane) firstElement(n int) uint64 {
	group := l.m.cfg.Group
	return uint64(l.micro*group.Size()+group.Rank()) * uint64(n)
}

// failf blames the current op.
func (l *lane) failf(cause ir.Cause, format string, args ...any) error {
	where := []any{l.op.Name, l.m.cfg.Group.Rank(), l.step + 1}
	return ir.Failf(cause, l.op.Source, "op %s on replica %d at step %d: "+format, append(where, args...)...)
}
