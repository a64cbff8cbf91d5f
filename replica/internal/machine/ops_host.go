package machine

import (
	"context"
	"slices"
	"time"

	"github.com/polaunch/polaunch/replica/internal/ir"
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

func (m *Machine) bindTransfer(op *ir.Op) kernelFunc {
	switch op.Kind {
	case ir.Infeed:
		return m.bindInfeed(op)
	case ir.Outfeed:
		return plain(func(l *lane) {
			stamp := &m.stats.Stamps[l.batch]
			if stamp.OutputBegun.IsZero() {
				stamp.OutputBegun = time.Now()
			}
			l.outfeed(m.cfg.Collect[op.Index], m.call.Outputs[op.Index])
			stamp.OutputComplete = time.Now()
		})
	case ir.HostCallback, ir.Custom, ir.CustomGrad:
		return m.bindHost(op)
	default:
		return nil
	}
}

// hostPart returns this replica's n elements in one row of a host array.
func (m *Machine) hostPart(host []float32, row, n int) []float32 {
	return host[(row*m.cfg.Locals+m.cfg.Local)*n:][:n]
}

func (m *Machine) bindInfeed(op *ir.Op) kernelFunc {
	inputs := make([]int, len(op.Out))
	for i, v := range op.Out {
		inputs[i] = slices.Index(m.p.Inputs, v)
	}
	return plain(func(l *lane) {
		stamp := &m.stats.Stamps[l.batch]
		if stamp.InputAsked.IsZero() {
			stamp.InputAsked = time.Now()
		}
		for i, v := range op.Out {
			dst := l.value(v)
			copy(dst, m.hostPart(m.call.Inputs[inputs[i]], l.batch, len(dst)))
		}
		stamp.InputComplete = time.Now()
	})
}

func (l *lane) outfeed(c Collect, host []float32) {
	m, src := l.m, l.in(0)
	micros, every := m.cfg.MicroBatches, max(c.Every, 1)
	step := l.batch / micros
	switch {
	case c.Sum && l.batch > 0 && m.p.Values[l.op.In[0]].DType == ir.Int32:
		sum := Ints(m.hostPart(host, 0, len(src)))
		for i, n := range Ints(src) {
			sum[i] += n
		}
	case c.Sum && l.batch > 0:
		sum := m.hostPart(host, 0, len(src))
		l.engine.Set().Add(sum, sum, src)
	case c.Sum, c.Final && l.batch == m.call.Steps*micros-1:
		copy(m.hostPart(host, 0, len(src)), src)
	case !c.Final && step%every == every-1:
		copy(m.hostPart(host, step/every*micros+l.micro, len(src)), src)
	}
}

// bindHost gives Go code buffers of its own and a goroutine of its own,
// so that a function that never returns can be left behind without harm.
func (m *Machine) bindHost(op *ir.Op) kernelFunc {
	buffers := func(values []ir.ID) (all [][]float32) {
		for _, v := range values {
			all = append(all, make([]float32, m.shape(v).Len()))
		}
		return all
	}
	in, out := buffers(op.In), buffers(op.Out)
	call := m.cfg.Host(op, in, out)
	return func(l *lane) error {
		for i := range in {
			copy(in[i], l.in(i))
		}
		for i := range out {
			clear(out[i])
		}
		if err := l.await(call); err != nil {
			return err
		}
		for i, v := range op.Out {
			copy(l.value(v), out[i])
		}
		return nil
	}
}
