package nn

import (
	"math"

	"github.com/polaunch/polaunch/internal/kernel"
)

// Attention is the shape of a causal self-attention. With C = Heads*Dim, its
// input is [Batch, Time, 3C], holding queries, keys and values side by side,
// and its output is [Batch, Time, C].
type Attention struct{ Batch, Time, Heads, Dim int }

// Attention sets y to softmax(QKᵀ/√Dim)V for each head, with each position
// seeing itself and those before it.
//
// The weights of a few queries at a time live in scratch memory, and the
// backward pass computes them again: no Time×Time matrix is ever stored, and
// most of the masked half is never computed.
func (e *Engine) Attention(y, qkv []float32, a Attention) {
	e.attention(attentionTask{Attention: a, qkv: qkv, y: y})
}

// AttentionGrad sets dqkv, which must not be qkv, to the gradient of Attention's input.
func (e *Engine) AttentionGrad(dqkv, dy, qkv []float32, a Attention) {
	e.attention(attentionTask{Attention: a, qkv: qkv, y: dy, dqkv: dqkv})
}

func (e *Engine) attention(k attentionTask) {
	k.scale = float32(1 / math.Sqrt(float64(k.Dim)))
	e.tasks.attention = k
	e.split(&e.tasks.attention, k.Batch*k.Heads, rowGrain(k.Time*k.Time))
}

// queryBlock is the number of queries handled at a time. It decides the order
// of the sums in the gradients of keys and values.
const queryBlock = 32

type attentionTask struct {
	Attention
	scale float32
	qkv   []float32
	y     []float32 // or its gradient
	dqkv  []float32 // nil in the forward pass
}

func (a *attentionTask) run(t *thread, lo, hi int) {
	for head := lo; head < hi; head++ {
		if a.dqkv == nil {
			a.forward(t, head)
		} else {
			a.backward(t, head)
		}
	}
}

// view returns one head's [Time, Dim] part of a tensor that holds the given
// number of tensors side by side.
func (a *attentionTask) view(data []float32, head, tensor, tensors int) kernel.Matrix {
	top, left := head/a.Heads*a.Time, (tensor*a.Heads+head%a.Heads)*a.Dim
	return kernel.Dense(data, a.Batch*a.Time, tensors*a.Heads*a.Dim).Slice(top, top+a.Time, left, left+a.Dim)
}

func (a *attentionTask) views(qkv []float32, head int) (q, k, v kernel.Matrix) {
	return a.view(qkv, head, 0, 3), a.view(qkv, head, 1, 3), a.view(qkv, head, 2, 3)
}

func (a *attentionTask) forward(t *thread, head int) {
	q, k, v := a.views(a.qkv, head)
	y := a.view(a.y, head, 0, 1)
	free := t.buffer(a.Time * (a.Dim + queryBlock))
	keys, free := t.transposed(free, k)
	for lo := 0; lo < a.Time; lo += queryBlock {
		hi := min(lo+queryBlock, a.Time)
		p := a.weights(t, free, rows(q, lo, hi), keys, lo)
		t.product(rows(y, lo, hi), p, rows(v, 0, hi), false)
	}
}

// backward takes the last queries first. They see every key, so they set all
// of dk and dv, and the earlier ones add to that.
func (a *attentionTask) backward(t *thread, head int) {
	q, k, v := a.views(a.qkv, head)
	dq, dk, dv := a.views(a.dqkv, head)
	dy := a.view(a.y, head, 0, 1)
	free := t.buffer(2 * a.Time * (a.Dim + queryBlock))
	keys, free := t.transposed(free, k)
	values, free := t.transposed(free, v)
	for lo := (a.Time - 1) / queryBlock * queryBlock; lo >= 0; lo -= queryBlock {
		hi := min(lo+queryBlock, a.Time)
		p := a.weights(t, free, rows(q, lo, hi), keys, lo)
		ds := kernel.Dense(free[len(p.Data):], hi-lo, hi)
		t.product(ds, rows(dy, lo, hi), values.Slice(0, a.Dim, 0, hi), false)
		for i := range ds.Rows {
			t.SoftmaxGrad(ds.Row(i), ds.Row(i), p.Row(i), a.scale)
		}
		t.product(rows(dq, lo, hi), ds, rows(k, 0, hi), false)
		t.product(rows(dk, 0, hi), ds.T(), rows(q, lo, hi), hi < a.Time)
		t.product(rows(dv, 0, hi), p.T(), rows(dy, lo, hi), hi < a.Time)
	}
}

// weights returns, in buffer, the weights that the queries from position first
// on give to the keys up to the last of those queries.
func (a *attentionTask) weights(t *thread, buffer []float32, q, keys kernel.Matrix, first int) kernel.Matrix {
	p := kernel.Dense(buffer, q.Rows, first+q.Rows)
	t.product(p, q, keys.Slice(0, a.Dim, 0, p.Cols), false)
	for i := range p.Rows {
		// Masking, rather than a shorter row, keeps the softmax in whole vectors.
		scores := p.Row(i)
		copy(scores[first+i+1:], masked[:])
		t.softmax(scores, scores, a.scale, 1)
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
func (t *thread) transposed(buffer []float32, m kernel.Matrix) (kernel.Matrix, []float32) {
	dense := kernel.Dense(buffer, m.Cols, m.Rows)
	t.Copy(dense, m.T())
	return dense, buffer[len(dense.Data):]
}

func (t *thread) product(c, a, b kernel.Matrix, accumulate bool) {
	t.MatMul(kernel.Product{C: c, A: a, B: b, Accumulate: accumulate}, &t.scratch)
}
