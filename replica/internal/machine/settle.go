package machine

import (
	"math"
	"slices"

	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Traps chooses the floating-point exceptions that stop a run.
type Traps struct{ Invalid, DivideByZero, Overflow bool }

// Any reports whether some exception is trapped.
func (t Traps) Any() bool { return t != Traps{} }

// needsChecks reports whether op's results must be rounded or trapped. Ops that only move elements
// of one type are exempt, which also keeps the unwritten parts of a tensor from raising anything.
func (m *Machine) needsChecks(op *ir.Op) bool {
	dtype := func(v ir.ID) ir.DType { return m.p.Values[v].DType }
	switch op.Kind {
	case ir.Init, ir.Reshape, ir.Detach:
		return false
	case ir.Slice, ir.Update, ir.Transpose, ir.Concat, ir.Expand, ir.Gather:
		converts := func(v ir.ID) bool { return dtype(v).Float() && dtype(v) != dtype(op.Out[0]) }
		if !op.Adds && !slices.ContainsFunc(op.In, converts) {
			return false
		}
	}
	return m.cfg.Traps.Any() || slices.ContainsFunc(op.Out, func(v ir.ID) bool { return dtype(v).Half() })
}

// settle looks for exceptions in the current op's results, and rounds the half ones.
func (l *lane) settle() error {
	traps := l.m.cfg.Traps
	for _, v := range l.op.Out {
		value := &l.m.p.Values[v]
		if !value.DType.Float() {
			continue
		}
		if traps.Any() {
			if err := l.trap(l.value(v)); err != nil {
				return err
			}
		}
		if value.DType.Half() && l.round(value, l.value(v)) {
			l.m.overflowed.Store(true)
			if traps.Overflow {
				return l.failf(ir.FloatingPoint, "floating-point exception oflo: a result is too large for %s", value.DType)
			}
		}
	}
	return nil
}

// trap examines a result before rounding. With traps on, no op works in place, so its operands are intact.
func (l *lane) trap(result []float32) error {
	traps, largest := l.m.cfg.Traps, float64(l.engine.Set().MaxAbs(result))
	if math.IsNaN(largest) && traps.Invalid {
		return l.failf(ir.FloatingPoint, "floating-point exception inv: a result is not a number")
	}
	if largest <= math.MaxFloat32 {
		return nil
	}
	infinite := slices.ContainsFunc(result, func(x float32) bool { return math.IsInf(float64(x), 0) })
	divides := (l.op.Kind == ir.Div || l.op.Kind == ir.Log) && slices.Contains(l.in(len(l.op.In)-1), 0)
	switch {
	case infinite && divides && traps.DivideByZero:
		return l.failf(ir.FloatingPoint, "floating-point exception div0: division by zero")
	case infinite && !divides && traps.Overflow && l.finiteOperands():
		return l.failf(ir.FloatingPoint, "floating-point exception oflo: a result is too large for float32")
	}
	return nil
}

// updateException describes a trapped exception in the update that has just ended, or is empty.
// Left to the next step, it would be blamed on the first op that reads the weight.
func (m *Machine) updateException(halfOverflowed bool) string {
	traps := m.cfg.Traps
	if traps.Overflow && halfOverflowed {
		return "oflo: a result is too large for its half type"
	}
	if !traps.Invalid && !traps.Overflow {
		return ""
	}
	for i, v := range m.p.Variables {
		if v.Role != ir.Weight {
			continue
		}
		switch largest := float64(m.cfg.Kernels.MaxAbs(m.Variable(i))); {
		case traps.Invalid && math.IsNaN(largest):
			return "inv: an element of " + m.p.Values[v.Value].Name + " is not a number"
		case traps.Overflow && math.IsInf(largest, 0):
			return "oflo: an element of " + m.p.Values[v.Value].Name + " is too large for float32"
		}
	}
	return ""
}

func (l *lane) finiteOperands() bool {
	for _, v := range l.op.In {
		if l.m.p.Values[v].DType.Float() && !l.engine.Set().Finite(l.value(v)) {
			return false
		}
	}
	return true
}

// round rounds a half value in place, and reports whether it overflowed.
func (l *lane) round(value *ir.Value, data []float32) bool {
	const grain = 8192
	l.rounded, l.rounding = data, l.m.nearest(value.DType)
	if l.m.cfg.Stochastic {
		l.rounding.Stochastic, l.rounding.First = true, l.firstElement(len(data))
		l.rounding.Stream = random.New(l.m.call.Seed, random.RoundActivations, uint64(l.step), uint64(value.Key))
	}
	if l.overflowed == nil {
		l.overflowed = make([]bool, l.engine.Threads())
	}
	clear(l.overflowed)
	// Half partials that overflow stay at the largest number, which rounding alone would not notice.
	saturated := l.op.HalfPartials && !(l.engine.Set().MaxAbs(data) < l.rounding.Format.Max())
	l.engine.Split(len(data), grain, l.roundPart)
	return saturated || slices.Contains(l.overflowed, true)
}

func (l *lane) roundRange(thread, lo, hi int) {
	if part := l.rounded[lo:hi]; l.engine.Set().Round(part, part, l.rounding.From(lo)) {
		l.overflowed[thread] = true
	}
}
