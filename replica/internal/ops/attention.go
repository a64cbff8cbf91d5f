package ops

import (
	"fmt"
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// CausalAttention is softmax(QKᵀ/√dim)V for each of Heads, with each position seeing itself and those before it.
// Its operand is [batch, time, 3×width], with queries, keys and values side by side.
//
// The weights of a few queries at a time live in scratch memory, and the backward pass computes
// them again: no time×time matrix is ever stored, and most of the masked half is never computed.
const (
	CausalAttention     ir.Kind = "causal_attention"
	causalAttentionGrad ir.Kind = "causal_attention_grad" // dy, qkv
)

func init() {
	cost := func(o Op) Cost {
		qkv := o.in(len(o.In) - 1).Shape
		return Cost{Syncs: 1, Exchange: o.Bytes(), FLOPs: int64(len(o.In)) * int64(qkv.Len()) * int64(qkv[1])}
	}
	define(CausalAttention, Def{
		Shape: func(s *Signature) error {
			qkv := s.in(0).Shape
			if len(qkv) != 3 || s.Heads < 1 || qkv[2]%(3*s.Heads) != 0 {
				return fmt.Errorf("attention: shape %v must be [batch, time, 3×width], with a width that %d heads divide", qkv, s.Heads)
			}
			return s.returns(s.shaped(qkv[0], qkv[1], qkv[2]/3))
		},
		Kernel: func(x *Exec) Kernel {
			a := newAttention(x.in(0).Shape, x.Heads)
			return x.each(a.batch*a.heads, a.time*a.time, func(t *thread, head int) { a.forward(t, head, x.Dst[0], x.Src[0]) })
		},
		Gradient: func(b *Backward, dy ir.ID) { b.giveOp(causalAttentionGrad, dy, b.In[0]) },
		Cost:     cost, Traits: Heavy,
	})
	define(causalAttentionGrad, Def{
		Kernel: func(x *Exec) Kernel {
			a := newAttention(x.in(1).Shape, x.Heads)
			return x.each(a.batch*a.heads, a.time*a.time, func(t *thread, head int) { a.backward(t, head, x.Dst[0], x.Src[0], x.Src[1]) })
		},
		Cost: cost, Traits: Heavy,
	})
}

// queryBlock is the number of queries handled at a time. It decides the order
// of the sums in the gradients of keys and values.
const queryBlock = 32

type attention struct {
	batch, time, heads, dim int
	scale                   float32
}

func newAttention(qkv ir.Shape, heads int) *attention {
	dim := qkv[2] / (3 * heads)
	return &attention{qkv[0], qkv[1], heads, dim, float32(1 / math.Sqrt(float64(dim)))}
}

// view returns one head's [time, dim] part of a tensor that holds the given
// number of tensors side by side.
func (a *attention) view(data []float32, head, tensor, tensors int) kernel.Matrix {
	top, left := head/a.heads*a.time, (tensor*a.heads+head%a.heads)*a.dim
	return kernel.Dense(data, a.batch*a.time, tensors*a.heads*a.dim).Slice(top, top+a.time, left, left+a.dim)
}

func (a *attention) views(qkv []float32, head int) (q, k, v kernel.Matrix) {
	return a.view(qkv, head, 0, 3), a.view(qkv, head, 1, 3), a.view(qkv, head, 2, 3)
}

func (a *attention) forward(t *thread, head int, out, qkv []float32) {
	q, k, v := a.views(qkv, head)
	y := a.view(out, head, 0, 1)
	free := t.Buffer(a.time * (a.dim + queryBlock))
	keys, free := transposed(t, free, k)
	for lo := 0; lo < a.time; lo += queryBlock {
		hi := min(lo+queryBlock, a.time)
		p := a.weights(t, free, rows(q, lo, hi), keys, lo)
		product(t, rows(y, lo, hi), p, rows(v, 0, hi), false)
	}
}

// backward takes the last queries first. They see every key, so they set all
// of dk and dv, and the earlier ones add to that.
func (a *attention) backward(t *thread, head int, dqkv, dout, qkv []float32) {
	q, k, v := a.views(qkv, head)
	dq, dk, dv := a.views(dqkv, head)
	dy := a.view(dout, head, 0, 1)
	free := t.Buffer(2 * a.time * (a.dim + queryBlock))
	keys, free := transposed(t, free, k)
	values, free := transposed(t, free, v)
	for lo := (a.time - 1) / queryBlock * queryBlock; lo >= 0; lo -= queryBlock {
		hi := min(lo+queryBlock, a.time)
		p := a.weights(t, free, rows(q, lo, hi), keys, lo)
		ds := kernel.Dense(free[len(p.Data):], hi-lo, hi)
		product(t, ds, rows(dy, lo, hi), values.Slice(0, a.dim, 0, hi), false)
		for i := range ds.Rows {
			t.SoftmaxGrad(ds.Row(i), ds.Row(i), p.Row(i), a.scale)
		}
		product(t, rows(dq, lo, hi), ds, rows(k, 0, hi), false)
		product(t, rows(dk, 0, hi), ds.T(), rows(q, lo, hi), hi < a.time)
		product(t, rows(dv, 0, hi), p.T(), rows(dy, lo, hi), hi < a.time)
	}
}

// weights returns, in buffer, the weights that the queries from position first
// on give to the keys up to the last of those queries.
func (a *attention) weights(t *thread, buffer []float32, q, keys kernel.Matrix, first int) kernel.Matrix {
	p := kernel.Dense(buffer, q.Rows, first+q.Rows)
	product(t, p, q, keys.Slice(0, a.dim, 0, p.Cols), false)
	for i := range p.Rows {
		// Masking, rather than a shorter row, keeps the softmax in whole vectors.
		scores := p.Row(i)
		copy(scores[first+i+1:], masked[:])
		softmax(t, scores, scores, a.scale, 1)
	}
	return p
}

// masked is a constant run of scores whose weight is zero.
var masked = func() (scores [queryBlock]float32) {
	for i := range scores {
		scores[i] = float32(math.Inf(-1))
	}
	return scores
}()

func rows(m kernel.Matrix, lo, hi int) kernel.Matrix { return m.Slice(lo, hi, 0, m.Cols) }

// transposed returns a dense copy of mᵀ at the start of buffer, and the rest of buffer.
func transposed(t *thread, buffer []float32, m kernel.Matrix) (kernel.Matrix, []float32) {
	dense := kernel.Dense(buffer, m.Cols, m.Rows)
	t.Copy(dense, m.T())
	return dense, buffer[len(dense.Data):]
}

func product(t *thread, c, a, b kernel.Matrix, accumulate bool) {
	t.Multiply(kernel.Product{C: c, A: a, B: b, Accumulate: accumulate})
}
