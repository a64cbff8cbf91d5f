package machine

import (
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Dump chooses the tensors that are written as step-N/replica-R.safetensors.
type Dump struct {
	// Write stores one file. Without it nothing is dumped.
	Write           func(name string, fill func(io.Writer) error) error
	Includes        func(step int) bool
	Inputs, Outputs bool
	// Ops lists op names, layers and kinds. Nil is every op.
	Ops []string
}

// dumper collects tensors from all lanes until a flow ends.
type dumper struct {
	mu      sync.Mutex
	entries []dumped
}

type dumped struct {
	step, batch int
	tensor      safetensors.Tensor
}

// dumps leaves out repeats and bookkeeping, so that a dump reads the same however the graph was compiled.
func (m *Machine) dumps(op *ir.Op) bool {
	d := m.cfg.Dump
	if d.Write == nil || op.Recomputed || op.Kind == ir.Outfeed || op.Kind == ir.Finish {
		return false
	}
	if len(d.Ops) == 0 {
		return !op.Kind.View() && op.Kind != ir.Init
	}
	return slices.ContainsFunc(d.Ops, func(word string) bool { return m.p.Matches(op, word) })
}

func (l *lane) dump() {
	d := l.m.cfg.Dump
	if !d.Includes(l.step) {
		return
	}
	if l.op.Kind == ir.Infeed {
		for _, v := range l.op.Out {
			l.record(l.m.p.Values[v].Name, v)
		}
		return
	}
	for i, v := range l.op.In {
		if d.Inputs {
			l.record(fmt.Sprintf("%s/input-%d", l.op.Name, i), v)
		}
	}
	for i, v := range l.op.Out {
		if d.Outputs {
			l.record(fmt.Sprintf("%s/output-%d", l.op.Name, i), v)
		}
	}
}

func (l *lane) record(name string, v ir.ID) {
	value := l.m.p.Values[v]
	t := safetensors.Float32(fmt.Sprintf("micro-%d/%s", l.micro, name), value.Shape, slices.Clone(l.value(v)))
	if value.DType == ir.Int32 {
		t.DType = safetensors.I32
	}
	d := &l.m.dumper
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, dumped{l.step, l.batch, t})
}

// writeDumps writes each step's tensors by micro batch, and within one in the order in which they were computed.
func (m *Machine) writeDumps() error {
	entries := m.dumper.entries
	m.dumper.entries = nil
	slices.SortStableFunc(entries, func(a, b dumped) int { return a.batch - b.batch })
	for len(entries) > 0 {
		step := entries[0].step
		var tensors []safetensors.Tensor
		for ; len(entries) > 0 && entries[0].step == step; entries = entries[1:] {
			tensors = append(tensors, entries[0].tensor)
		}
		if err := m.writeDump(step, tensors); err != nil {
			return ir.Failf(ir.Host, "", "dump.path: %w", err)
		}
	}
	return nil
}

func (m *Machine) writeDump(step int, tensors []safetensors.Tensor) error {
	name := fmt.Sprintf("step-%d/replica-%d.safetensors", step, m.cfg.Group.Rank())
	return m.cfg.Dump.Write(name, func(w io.Writer) error {
		return safetensors.Write(w, tensors, map[string]string{"polaunch_dump_format": "1"})
	})
}
