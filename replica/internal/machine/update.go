package machine

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
	"github.com/polaunch/polaunch/replica/internal/threadpool"
	"github.com/polaunch/polaunch/replica/internal/update"
)

// LossScale is the factor of the current step's backward pass.
func (m *Machine) LossScale() float32 { return m.Updater.LossScale() }

// Accumulator describes the one that op writes, if any. It is carried when it is also the optimizer's velocity.
// It is streamed when all replicas' gradients together are more than a last-level cache holds.
// That counts other hosts' replicas too: beside the network, a trip to memory is little.
func (m *Machine) Accumulator(op *ir.Op) (carried, streamed bool) {
	const cacheBytes = 24 << 20
	if !op.Adds {
		return false, false
	}
	first := slices.ContainsFunc(m.p.Accumulators, func(a ir.Accumulator) bool { return a.Value == op.Out[0] && a.First })
	return first && m.cfg.Plan.Combined(), m.cfg.MicroBatches == 1 && m.cfg.Plan.GradientBytes()*m.cfg.Group.Size() > cacheBytes
}

// FinishGradient reports a weight's gradient to the optimizer. The accumulators of its other uses are
// added last, so the order of the sum does not depend on how stages interleave micro batches.
func (m *Machine) FinishGradient(x *ops.Exec) ops.Kernel {
	const grain = 8192
	others := slices.DeleteFunc(slices.Clone(m.p.Accumulators), func(a ir.Accumulator) bool { return a.Variable != x.Index || a.First })
	add := func(t *threadpool.Thread, lo, hi int) {
		for _, a := range others {
			t.Add(x.Src[0][lo:hi], x.Src[0][lo:hi], m.value(a.Value, 0)[lo:hi])
		}
	}
	weight := m.weightOf[x.Index]
	return func() error {
		if len(others) > 0 && x.Micro == m.cfg.MicroBatches-1 {
			x.Pool.Split(len(x.Src[0]), grain, add)
		}
		m.Updater.Accumulated(weight, x.Micro)
		return nil
	}
}

// updateIPUs shares the weight update among the IPUs. As in the memory plan,
// a weight's home is the first IPU that reads it.
func (m *Machine) updateIPUs() update.IPUs {
	p, s := m.p, update.IPUs{Each: m.eachIPU}
	for _, u := range m.ipus {
		s.Pools = append(s.Pools, u.Pool)
	}
	home := map[ir.ID]int{}
	for _, phase := range slices.Backward(p.Phases) {
		for _, op := range p.Ops[phase.Start:phase.End] {
			for _, v := range op.In {
				home[p.Places[v].Root] = m.ipuAt(phase.IPU).index
			}
		}
	}
	for _, i := range p.Weights() {
		s.Of = append(s.Of, home[p.Variables[i].Value])
	}
	return s
}

// eachIPU runs the IPUs' shares of the update, by the update schedule.
func (m *Machine) eachIPU(share func(ipu int)) {
	if !m.cfg.SerialUpdate {
		_ = m.runTick(tick{update: share}) // Only ops fail.
		return
	}
	for i := range m.ipus {
		share(i)
	}
}
