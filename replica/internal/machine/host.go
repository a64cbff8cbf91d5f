package machine

import (
	"context"
	"slices"
	"time"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// Collect chooses the micro batches whose output reaches the host. The zero value keeps every one,
// as [steps][micro batches][locals].
type Collect struct {
	// Final keeps the last, and Sum adds all up: [locals].
	Final, Sum bool
	// Every keeps those of each so-manyth step: [steps/Every][micro batches][locals].
	Every int
}

// HostFunc runs Go code on the buffers that it was bound to.
type HostFunc func(ctx context.Context, step, micro int) error

// hostPart returns this replica's n elements in one row of a host array.
func (m *Machine) hostPart(host []float32, row, n int) []float32 {
	return host[(row*m.cfg.Locals+m.cfg.Local)*n:][:n]
}

// Infeed binds an op that copies inputs from the host.
func (m *Machine) Infeed(x *ops.Exec) ops.Kernel {
	return func() error {
		stamp := &m.stats.Timestamps[x.Batch]
		if stamp.InputAsked.IsZero() {
			stamp.InputAsked = time.Now()
		}
		for i, dst := range x.Dst {
			copy(dst, m.hostPart(m.call.Inputs[slices.Index(m.p.Inputs, x.Out[i])], x.Batch, len(dst)))
		}
		stamp.InputComplete = time.Now()
		return nil
	}
}

// Outfeed binds an op that copies an output to the host.
func (m *Machine) Outfeed(x *ops.Exec) ops.Kernel {
	c, micros := m.cfg.Collect[x.Index], m.cfg.MicroBatches
	every := max(c.Every, 1)
	return func() error {
		stamp := &m.stats.Timestamps[x.Batch]
		if stamp.OutputBegun.IsZero() {
			stamp.OutputBegun = time.Now()
		}
		switch host, src, step := m.call.Outputs[x.Index], x.Src[0], x.Batch/micros; {
		case c.Sum && x.Batch > 0 && m.p.Values[x.In[0]].DType == ir.Int32:
			sum := ops.Ints(m.hostPart(host, 0, len(src)))
			for i, n := range ops.Ints(src) {
				sum[i] += n
			}
		case c.Sum && x.Batch > 0:
			sum := m.hostPart(host, 0, len(src))
			x.Pool.Add(sum, sum, src)
		case c.Sum, c.Final && x.Batch == m.call.Steps*micros-1:
			copy(m.hostPart(host, 0, len(src)), src)
		case !c.Final && step%every == every-1:
			copy(m.hostPart(host, step/every*micros+x.Micro, len(src)), src)
		}
		stamp.OutputComplete = time.Now()
		return nil
	}
}

// CallHost gives Go code buffers of its own and a goroutine of its own,
// so that a function that never returns can be left behind without harm.
func (m *Machine) CallHost(x *ops.Exec) ops.Kernel {
	buffers := func(values []ir.ID) (all [][]float32) {
		for _, v := range values {
			all = append(all, make([]float32, m.p.Values[v].Shape.Len()))
		}
		return all
	}
	in, out := buffers(x.In), buffers(x.Out)
	call := m.cfg.Host(x.Op.Op, in, out)
	return func() error {
		for i := range in {
			copy(in[i], x.Src[i])
		}
		for i := range out {
			clear(out[i])
		}
		if err := m.await(x, call); err != nil {
			return err
		}
		for i := range out {
			copy(x.Dst[i], out[i])
		}
		return nil
	}
}
