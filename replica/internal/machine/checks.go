package machine

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
	"github.com/polaunch/polaunch/replica/internal/threadpool"
)

// Traps chooses the floating-point exceptions that stop a run.
type Traps struct{ Invalid, DivideByZero, Overflow bool }

// Any reports whether some exception is trapped.
func (t Traps) Any() bool { return t != Traps{} }

// checks returns what looks for exceptions in an op's results and rounds the half ones.
// Ops that only move elements of one type are exempt, which also keeps the unwritten parts of a tensor from raising anything.
func (m *Machine) checks(x *ops.Exec) ops.Kernel {
	dtype := func(v ir.ID) ir.DType { return m.p.Values[v].DType }
	converts := func(v ir.ID) bool { return dtype(v).Float() && dtype(v) != dtype(x.Out[0]) }
	if ops.Is(x.Kind, ops.View) || ops.Is(x.Kind, ops.Moves) && !x.Adds && !slices.ContainsFunc(x.In, converts) {
		return ops.InOrder()
	}
	var checks []ops.Kernel
	for i, v := range x.Out {
		if dtype(v).Float() && m.cfg.Traps.Any() {
			checks = append(checks, func() error { return m.trap(x, x.Dst[i]) })
		}
		if dtype(v).Half() {
			checks = append(checks, m.rounder(x, i))
		}
	}
	return ops.InOrder(checks...)
}

// trap examines a result before rounding. With traps on, no op works in place, so its operands are intact.
func (m *Machine) trap(x *ops.Exec, result []float32) error {
	traps, largest := m.cfg.Traps, float64(x.Pool.MaxAbs(result))
	if math.IsNaN(largest) && traps.Invalid {
		return x.Failf(ir.FloatingPoint, "floating-point exception inv: a result is not a number")
	}
	if largest <= math.MaxFloat32 || !slices.ContainsFunc(result, func(v float32) bool { return math.IsInf(float64(v), 0) }) {
		return nil
	}
	divides := ops.Is(x.Kind, ops.Divides) && slices.Contains(x.Src[len(x.Src)-1], 0)
	finite := !slices.ContainsFunc(x.In, func(v ir.ID) bool { return m.p.Values[v].DType.Float() && !x.Pool.Finite(m.value(v, x.Batch)) })
	switch {
	case divides && traps.DivideByZero:
		return x.Failf(ir.FloatingPoint, "floating-point exception div0: division by zero")
	case !divides && traps.Overflow && finite:
		return x.Failf(ir.FloatingPoint, "floating-point exception oflo: a result is too large for float32")
	}
	return nil
}

// rounder returns a kernel that rounds an op's i'th result in place, and notes an overflow.
func (m *Machine) rounder(x *ops.Exec, i int) ops.Kernel {
	const grain = 8192
	value := &m.p.Values[x.Out[i]]
	rounding := m.nearest(value.DType)
	var overflowed atomic.Bool
	round := func(t *threadpool.Thread, lo, hi int) {
		if part := x.Dst[i][lo:hi]; t.Round(part, part, rounding.From(lo)) {
			overflowed.Store(true)
		}
	}
	return func() error {
		if m.cfg.Stochastic {
			rounding.Stochastic, rounding.First = true, x.FirstElement(len(x.Dst[i]))
			rounding.Stream = random.New(x.Seed, random.RoundActivations, uint64(x.Step), uint64(value.Key))
		}
		// Half partials that overflow stay at the largest number, which rounding alone would not notice.
		overflowed.Store(x.HalfPartials && !(x.Pool.MaxAbs(x.Dst[i]) < rounding.Format.Max()))
		if x.Pool.Split(len(x.Dst[i]), grain, round); !overflowed.Load() {
			return nil
		}
		if m.overflowed.Store(true); m.cfg.Traps.Overflow {
			return x.Failf(ir.FloatingPoint, "floating-point exception oflo: a result is too large for %s", value.DType)
		}
		return nil
	}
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
