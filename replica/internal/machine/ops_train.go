package machine

import (
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

func (m *Machine) bindTraining(op *ir.Op) kernelFunc {
	switch op.Kind {
	case ir.LossSeed:
		return plain(func(l *lane) { l.out()[0] = m.Updater.LossScale() })
	case ir.Unscale:
		return plain(func(l *lane) { l.engine.Set().DivScalar(l.out(), l.in(0), m.Updater.LossScale()) })
	case ir.Accumulate:
		adds := m.addsTo(op)
		return plain(func(l *lane) {
			if adds(l) {
				l.engine.Binary(kernel.Set.Add, l.out(), l.out(), l.in(0))
			} else {
				copy(l.out(), l.in(0))
			}
		})
	case ir.Finish:
		return m.bindFinish(op)
	default:
		return nil
	}
}

// addsTo tells whether op, if it writes an accumulator, must keep what is there.
// The first micro batch overwrites it, so no step spends a pass on zeroing.
func (m *Machine) addsTo(op *ir.Op) func(l *lane) bool {
	holdsVelocity := op.Adds && m.cfg.Plan.Combined() &&
		slices.ContainsFunc(m.p.Accumulators, func(a ir.Accumulator) bool { return a.Value == op.Out[0] && a.First })
	return func(l *lane) bool { return op.Adds && l.micro > 0 || holdsVelocity }
}

// streams tells whether op writes a gradient that is next read when all replicas
// have written theirs, which together are more than a last-level cache holds.
// It counts other hosts' replicas too: beside the network, a trip to memory is little.
func (m *Machine) streams(op *ir.Op) bool {
	const cacheBytes = 24 << 20
	return op.Adds && m.cfg.MicroBatches == 1 && m.cfg.Plan.GradientBytes()*m.cfg.Group.Size() > cacheBytes
}

// bindFinish reports a weight's gradient to the optimizer. The accumulators of its other uses are
// added last, so the order of the sum does not depend on how stages interleave micro batches.
func (m *Machine) bindFinish(op *ir.Op) kernelFunc {
	var others []ir.ID
	for _, a := range m.p.Accumulators {
		if a.Variable == op.Index && !a.First {
			others = append(others, a.Value)
		}
	}
	weight := m.weightOf[op.Index]
	return plain(func(l *lane) {
		if l.micro == m.cfg.MicroBatches-1 {
			for _, v := range others {
				l.engine.Binary(kernel.Set.Add, l.in(0), l.in(0), l.value(v))
			}
		}
		m.Updater.Accumulated(weight, l.micro)
	})
}
