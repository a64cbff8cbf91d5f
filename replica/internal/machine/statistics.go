package machine

import (
	"context"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// statistics are the running statistics of batch norms. Each replica moves its own during a step.
// That is linear, so one average after the step is as good as one after each micro batch.
type statistics struct {
	variables [][]float32
	joined    []float32
}

func (m *Machine) findStatistics() {
	var values []ir.ID
	for _, op := range m.p.Ops {
		if op.Kind == ops.TrackStatistics && m.cfg.Group.Size() > 1 {
			values = append(values, op.In[1:]...)
		}
	}
	slices.Sort(values)
	for _, v := range slices.Compact(values) {
		m.statistics.variables = append(m.statistics.variables, m.value(v, 0))
	}
}

// averageStatistics is collective.
func (m *Machine) averageStatistics(ctx context.Context) error {
	s := &m.statistics
	if s.variables == nil {
		return nil
	}
	s.joined = s.joined[:0]
	for _, v := range s.variables {
		s.joined = append(s.joined, v...)
	}
	if err := collective.AllReduce(ctx, m.cfg.Group, s.joined, collective.Sum); err != nil {
		return err
	}
	rest := s.joined
	for _, v := range s.variables {
		m.cfg.Kernels.DivScalar(v, rest, float32(m.cfg.Group.Size()))
		rest = rest[len(v):]
	}
	return nil
}
