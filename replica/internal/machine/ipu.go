package machine

import (
	"context"
	"time"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// tick asks an IPU for its share of one tick, in a run of count micro batches from the call's first'th on.
// With update set, it asks for the IPU's share of the weight update instead.
type tick struct {
	ctx                 context.Context
	index, first, count int
	update              func(ipu int)
}

// An ipu runs the phases of one IPU.
type ipu struct {
	ops.IPU
	m      *Machine
	index  int // in the machine's ipus
	number int // in the program
	phases []boundPhase
	ticks  chan tick
	done   chan error
}

type boundPhase struct {
	*ir.Phase
	ops []*boundOp
}

type boundOp struct {
	ops.Exec
	run    ops.Kernel
	check  ops.Kernel // rounds and traps the results
	dumped bool
}

func (u *ipu) bind(phase *ir.Phase) error {
	m, bound := u.m, boundPhase{Phase: phase}
	for i := phase.Start; i < phase.End; i++ {
		op := &m.p.Ops[i]
		b := &boundOp{dumped: m.dumps(op), Exec: ops.Exec{
			Op: ops.Op{Op: op, Graph: &m.p.Graph}, IPU: &u.IPU,
			Src: make([][]float32, len(op.In)), Dst: make([][]float32, len(op.Out)),
		}}
		switch kernel := ops.Of(op.Kind).Kernel; {
		case kernel == nil:
			return ir.Failf(ir.Misuse, op.Source, "this release cannot run an op of kind %s", op.Kind)
		case !ops.Is(op.Kind, ops.View) || b.dumped:
			b.run, b.check = kernel(&b.Exec), m.checks(&b.Exec)
			bound.ops = append(bound.ops, b)
		}
	}
	u.phases = append(u.phases, bound)
	return nil
}

func (u *ipu) start() {
	u.ticks, u.done = make(chan tick), make(chan error)
	go func() {
		for t := range u.ticks {
			u.done <- u.run(t)
		}
	}()
}

func (u *ipu) close() {
	if u.ticks != nil {
		close(u.ticks)
	}
	u.Pool.Close()
}

func (u *ipu) run(t tick) error {
	if t.update != nil {
		t.update(u.index)
		return nil
	}
	m := u.m
	u.Context, u.Seed = t.ctx, m.call.Seed
	for _, phase := range u.phases {
		n, due := m.p.MicroBatchAt(phase.Phase, t.index, t.count)
		if !due {
			continue
		}
		u.Batch = t.first + n
		u.Step, u.Micro = m.call.Step+u.Batch/m.cfg.MicroBatches, u.Batch%m.cfg.MicroBatches
		for _, b := range phase.ops {
			if err := m.execute(b); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Machine) execute(b *boundOp) error {
	for i, v := range b.In {
		b.Src[i] = m.value(v, b.Batch)
	}
	for i, v := range b.Out {
		b.Dst[i] = m.value(v, b.Batch)
	}
	start := time.Now()
	if err := b.run(); err != nil {
		return err
	}
	if m.overran(start) {
		return m.timedOut(&b.Exec)
	}
	err := b.check()
	if b.dumped {
		m.dump(&b.Exec)
	}
	return err
}

// value returns a micro batch's copy of v.
func (m *Machine) value(v ir.ID, batch int) []float32 { return m.slots[v][batch%len(m.slots[v])] }
