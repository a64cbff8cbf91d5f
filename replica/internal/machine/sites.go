package machine

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/update"
)

// sites shares the weight update among the lanes. As in the memory plan,
// a weight's home is the first IPU that reads it.
func (m *Machine) sites() update.Sites {
	p, s := m.p, update.Sites{Each: m.eachLane}
	for _, l := range m.lanes {
		s.Engines = append(s.Engines, l.engine)
	}
	home := map[ir.ID]int{}
	for _, phase := range slices.Backward(p.Phases) {
		for _, op := range p.Ops[phase.Start:phase.End] {
			for _, v := range op.In {
				home[p.Places[v].Root] = m.laneOf(phase.IPU).index
			}
		}
	}
	for _, i := range p.Weights() {
		s.Of = append(s.Of, home[p.Variables[i].Value])
	}
	return s
}

// eachLane runs the lanes' shares of the update, by the update schedule.
func (m *Machine) eachLane(share func(lane int)) {
	if !m.cfg.SerialUpdate {
		_ = m.runTick(tick{update: share}) // Only ops fail.
		return
	}
	for i := range m.lanes {
		share(i)
	}
}
