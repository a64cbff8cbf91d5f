package machine

import (
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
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

// dumper collects tensors from all IPUs until the pipeline has drained.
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
	if d.Write == nil || op.Recomputed || op.Kind == ops.Outfeed || op.Kind == ops.Finish {
		return false
	}
	if len(d.Ops) == 0 {
		return !ops.Is(op.Kind, ops.View) && op.Kind != ops.Init
	}
	return slices.ContainsFunc(d.Ops, func(word string) bool { return m.p.Matches(op, word) })
}

func (m *Machine) dump(x *ops.Exec) {
	d := m.cfg.Dump
	if !d.Includes(x.Step) {
		return
	}
	if x.Kind == ops.Infeed {
		for _, v := range x.Out {
			m.record(x, m.p.Values[v].Name, v)
		}
		return
	}
	for i, v := range x.In {
		if d.Inputs {
			m.record(x, fmt.Sprintf("%s/input-%d", x.Name, i), v)
		}
	}
	for i, v := range x.Out {
		if d.Outputs {
			m.record(x, fmt.Sprintf("%s/output-%d", x.Name, i), v)
		}
	}
}

func (m *Machine) record(x *ops.Exec, name string, v ir.ID) {
	value := m.p.Values[v]
	t := safetensors.Float32(fmt.Sprintf("micro-%d/%s", x.Micro, name), value.Shape, slices.Clone(m.value(v, x.Batch)))
	if value.DType == ir.Int32 {
		t.DType = safetensors.I32
	}
	d := &m.dumper
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, dumped{x.Step, x.Batch, t})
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
		fill := func(w io.Writer) error {
			return safetensors.Write(w, tensors, map[string]string{"polaunch_dump_format": "1"})
		}
		if err := m.cfg.Dump.Write(fmt.Sprintf("step-%d/replica-%d.safetensors", step, m.cfg.Group.Rank()), fill); err != nil {
			return ir.Failf(ir.Host, "", "dump.path: %w", err)
		}
	}
	return nil
}
