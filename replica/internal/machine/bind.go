package machine

import (
	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

func (m *Machine) bindPhase(phase *ir.Phase) error {
	l, bound := m.laneOf(phase.IPU), boundPhase{Phase: phase}
	for i := phase.Start; i < phase.End; i++ {
		op := &m.p.Ops[i]
		b := boundOp{op: op, checks: m.needsChecks(op), dumped: m.dumps(op)}
		if op.Kind.View() && !b.dumped {
			continue
		}
		var err error
		if b.run, err = m.bind(op, l); err != nil {
			return err
		}
		bound.ops = append(bound.ops, b)
	}
	l.phases = append(l.phases, bound)
	return nil
}

// bind does all that an op can do ahead of time, and returns the rest.
func (m *Machine) bind(op *ir.Op, l *lane) (kernelFunc, error) {
	if f := unaryKernel(op.Kind); f != nil {
		return plain(func(l *lane) { l.engine.Unary(f, l.out(), l.in(0)) }), nil
	}
	if f := binaryKernel(op.Kind); f != nil {
		return m.bindBinary(op, l, f), nil
	}
	if op.Kind == ir.CrossReplicaSum {
		return m.bindCrossReplicaSum(op)
	}
	for _, family := range []func(*ir.Op) kernelFunc{m.bindMath, m.bindLayer, m.bindMovement, m.bindTraining, m.bindTransfer} {
		if run := family(op); run != nil {
			return run, nil
		}
	}
	return nil, ir.Failf(ir.Misuse, op.Source, "this release cannot run an op of kind %s", op.Kind)
}

// plain makes a kernel of a function that cannot fail.
func plain(f func(l *lane)) kernelFunc {
	return func(l *lane) error {
		f(l)
		return nil
	}
}

func (m *Machine) shape(v ir.ID) ir.Shape { return m.p.Values[v].Shape }

// bindCrossReplicaSum gives the op a group of its own, since other lanes
// and the optimizer may be in collectives at the same time.
func (m *Machine) bindCrossReplicaSum(op *ir.Op) (kernelFunc, error) {
	grouping := collective.Consecutive
	if op.Group.Size == 0 {
		grouping = collective.All
	} else if op.Group.Orthogonal {
		grouping = collective.Orthogonal
	}
	group, err := m.cfg.Group.Split(grouping, op.Group.Size)
	if err != nil {
		return nil, ir.Failf(ir.Misuse, op.Source, "%s: %w", op.Name, err)
	}
	return func(l *lane) error {
		copy(l.out(), l.in(0))
		if err := collective.AllReduce(l.ctx, group, l.out(), collective.Sum); err != nil {
			return l.failf(ir.Link, "%w", err)
		}
		return nil
	}, nil
}
