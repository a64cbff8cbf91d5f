package machine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/update"
)

// Call is one call from the host.
type Call struct {
	Seed uint64
	// Step is the number of the first of Steps steps.
	Step, Steps int
	// Inputs has, for each of the program's inputs, the data of all local replicas: [steps][micro batches][locals].
	Inputs [][]float32
	// Outputs has room for each output, laid out as its [Collect] says.
	Outputs [][]float32
}

// Stats describes the last call.
type Stats struct {
	// Updates has an entry for each step of training.
	Updates []update.Result
	// Timestamps has an entry for each micro batch.
	Timestamps []Timestamp
}

// Timestamp holds the times at which one micro batch's transfers began and ended.
type Timestamp struct {
	InputAsked, InputComplete   time.Time
	OutputBegun, OutputComplete time.Time
}

// Stats is valid until the next call.
func (m *Machine) Stats() Stats { return m.stats }

// Run executes a call. In training, and with cross-replica sums, it is collective.
func (m *Machine) Run(ctx context.Context, call Call) error {
	m.call = call
	n := call.Steps * m.cfg.MicroBatches
	m.stats = Stats{Updates: m.stats.Updates[:0], Timestamps: slices.Grow(m.stats.Timestamps[:0], n)[:n]}
	clear(m.stats.Timestamps)
	if m.Updater == nil {
		return m.runPipeline(ctx, 0, n)
	}
	for step := range call.Steps {
		if err := m.train(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// train takes the given step of the call.
func (m *Machine) train(ctx context.Context, step int) error {
	u, micros := m.Updater, m.cfg.MicroBatches
	u.Begin(m.call.Seed, m.call.Step+step)
	m.overflowed.Store(false)
	for _, n := range m.untrained {
		if !m.cfg.Plan.Combined() {
			clear(u.Gradient(n))
		}
		for micro := range micros {
			u.Accumulated(n, micro)
		}
	}
	if err := m.runPipeline(ctx, step*micros, micros); err != nil {
		return err
	}
	result, err := u.Finish(ctx, m.overflowed.Load())
	if m.findWeights(); err == nil {
		err = m.averageStatistics(ctx)
	}
	if err != nil {
		return ir.Failf(ir.Link, "", "%w", err)
	}
	if exception := m.updateException(result.Overflowed); exception != "" {
		return ir.Failf(ir.FloatingPoint, "", "the weight update on replica %d at step %d: floating-point exception %s",
			m.cfg.Group.Rank(), m.call.Step+step+1, exception)
	}
	m.stats.Updates = append(m.stats.Updates, result)
	return nil
}

// runPipeline passes n micro batches, from the call's first'th on, through the pipeline.
// A dump is written even after a failure, when it is most wanted.
func (m *Machine) runPipeline(ctx context.Context, first, n int) error {
	m.cpuAtStart = cpuTime()
	var err error
	for t := 0; t < m.p.Ticks(n) && err == nil; t++ {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err = m.runTick(tick{ctx: ctx, index: t, first: first, count: n})
	}
	return cmp.Or(err, m.writeDumps())
}

func (m *Machine) runTick(t tick) error {
	for _, u := range m.ipus[1:] {
		u.ticks <- t
	}
	err := m.ipus[0].run(t)
	for _, u := range m.ipus[1:] {
		err = cmp.Or(err, <-u.done)
	}
	return err
}
