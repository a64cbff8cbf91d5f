package machine

import (
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/nn"
)

func (m *Machine) bindLayer(op *ir.Op) kernelFunc {
	switch op.Kind {
	case ir.Softmax:
		columns := m.shape(op.In[0]).Last()
		return plain(func(l *lane) { l.engine.Softmax(l.out(), l.in(0), columns) })
	case ir.SoftmaxGrad:
		columns := m.shape(op.In[0]).Last()
		return plain(func(l *lane) { l.engine.SoftmaxGrad(l.out(), l.in(0), l.in(1), columns) })
	case ir.LayerNorm:
		return plain(func(l *lane) {
			l.engine.LayerNorm(l.out(), l.value(op.Out[1]), l.in(0), l.in(1), l.in(2), op.Factor)
		})
	case ir.LayerNormGrad:
		return plain(func(l *lane) { l.engine.LayerNormGrad(l.out(), l.in(0), l.in(1), l.in(2), l.in(3)) })
	case ir.GainGrad:
		return plain(func(l *lane) {
			clear(l.out())
			l.engine.AddLayerNormGainGrad(l.out(), l.in(0), l.in(1), l.in(2))
		})
	case ir.Attention:
		a := m.attention(op, op.In[0])
		return plain(func(l *lane) { l.engine.Attention(l.out(), l.in(0), a) })
	case ir.AttentionGrad:
		a := m.attention(op, op.In[1])
		return plain(func(l *lane) { l.engine.AttentionGrad(l.out(), l.in(0), l.in(1), a) })
	case ir.Dropout:
		return plain(func(l *lane) {
			stream := random.New(m.call.Seed, random.Dropout, uint64(l.step), uint64(op.Index))
			l.engine.Dropout(l.out(), l.in(0), op.Factor, stream, l.firstElement(len(l.out())))
		})
	case ir.Gather:
		return indexed("row", m.shape(op.In[0])[0], func(l *lane) { l.engine.Gather(l.out(), l.in(0), Ints(l.in(1))) })
	case ir.GatherGrad:
		return plain(func(l *lane) {
			clear(l.out())
			l.engine.AddGatherGrad(l.out(), l.in(0), Ints(l.in(1)))
		})
	case ir.CrossEntropy:
		return indexed("label", m.shape(op.In[0]).Last(), func(l *lane) { l.engine.CrossEntropy(l.out(), l.in(0), Ints(l.in(1))) })
	case ir.CrossEntropyGrad:
		return plain(crossEntropyGrad)
	case ir.LogisticLoss:
		return plain(func(l *lane) { l.engine.BinaryCrossEntropy(l.out(), l.in(0), l.in(1)) })
	case ir.LogisticLossGrad:
		return plain(func(l *lane) {
			l.engine.BinaryCrossEntropyGrad(l.out(), l.in(1), l.in(2))
			l.engine.Set().Mul(l.out(), l.out(), l.in(0))
		})
	default:
		return nil
	}
}

func (m *Machine) attention(op *ir.Op, qkv ir.ID) nn.Attention {
	s := m.shape(qkv)
	return nn.Attention{Batch: s[0], Time: s[1], Heads: op.Heads, Dim: s[2] / (3 * op.Heads)}
}

// indexed guards a kernel whose second operand holds indexes below n.
func indexed(what string, n int, run func(l *lane)) kernelFunc {
	return func(l *lane) error {
		indexes := Ints(l.in(1))
		if at := nn.FirstOutside(indexes, n); at >= 0 {
			return l.failf(ir.Misuse, "%s %d, at position %d, is not from 0 to %d", what, indexes[at], at, n-1)
		}
		run(l)
		return nil
	}
}

// crossEntropyGrad takes one pass where all samples weigh the same, as they do under a mean.
func crossEntropyGrad(l *lane) {
	dx, dy, uniform := l.out(), l.in(0), true
	for _, weight := range dy {
		uniform = uniform && weight == dy[0]
	}
	if uniform {
		l.engine.CrossEntropyGrad(dx, l.in(1), Ints(l.in(2)), dy[0])
		return
	}
	l.engine.CrossEntropyGrad(dx, l.in(1), Ints(l.in(2)), 1)
	classes := len(dx) / len(dy)
	for i, weight := range dy {
		row := dx[i*classes:][:classes]
		l.engine.Set().Scale(row, row, weight)
	}
}
