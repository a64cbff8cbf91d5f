package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Attention is softmax(QKᵀ·Factor + mask)V for each head, on operands of [batch, time, heads, dim]. Keys and values may have
// fewer heads, each serving several in a row. The mask broadcasts to [batch, heads, queries, keys], and gets no gradient.
// If Causal, a query sees the keys up to its own position. One that sees none gives zeros.
//
// CausalAttention is the causal case with the factor 1/√dim, for queries, keys and values
// that lie side by side in one operand of [batch, time, 3×width].
//
// The weights of a few queries at a time live in scratch memory, and the backward pass computes
// them again: no time×time matrix is ever stored, and most of a causal mask's half is never computed.
const (
	Attention           ir.Kind = "attention"      // q, k, v, and perhaps a mask
	attentionGrad       ir.Kind = "attention_grad" // dy, and those → dq, dk, dv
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
		Kernel:   func(x *Exec) Kernel { return packedAttention(x, 0).each((*attention).forward) },
		Gradient: func(b *Backward, dy ir.ID) { b.giveOp(causalAttentionGrad, dy, b.In[0]) },
		Cost:     cost, Traits: Heavy,
	})
	define(causalAttentionGrad, Def{
		Kernel: func(x *Exec) Kernel { return packedAttention(x, 1).each((*attention).backward) },
		Cost:   cost, Traits: Heavy,
	})

	define(Attention, Def{
		Shape:  attentionShape,
		Kernel: func(x *Exec) Kernel { return newAttention(x, 0).each((*attention).forward) },
		Gradient: func(b *Backward, dy ir.ID) {
			for i, term := range b.emitAll(attentionGrad, b.Attrs, []ir.Type{b.in(0), b.in(1), b.in(2)}, append([]ir.ID{dy}, b.In...)...) {
				b.give(b.In[i], term)
			}
		},
		Inference: func(op *ir.Op) { op.Dropout = 0 },
		Cost:      func(o Op) Cost { return attentionCost(o, 0, 2) },
		Wide:      []int{3}, Traits: Heavy | Random,
	})
	define(attentionGrad, Def{
		Kernel: func(x *Exec) Kernel { return newAttention(x, 1).each((*attention).backward) },
		Cost:   func(o Op) Cost { return attentionCost(o, 1, 5) },
		Traits: Heavy | Random,
	})
}

func attentionShape(s *Signature) error {
	q, k, v := s.in(0).Shape, s.in(1).Shape, s.in(2).Shape
	if len(q) != 4 || len(k) != 4 || len(v) != 4 || q[0] != k[0] || q[2]%k[2] != 0 || q[3] != k[3] || !slices.Equal(k[:3], v[:3]) {
		return fmt.Errorf("attention: queries %v, keys %v and values %v must each be [batch, time, heads, dim], and fit one another", q, k, v)
	}
	if scores := (ir.Shape{q[0], q[2], q[1], k[1]}); len(s.In) > 3 {
		if both, ok := ir.Broadcast(s.in(3).Shape, scores); !ok || !slices.Equal(both, scores) || s.in(3).Shape.Last() != k[1] {
			return fmt.Errorf("attention: the mask %v must broadcast to %v, and have all of its last axis", s.in(3).Shape, scores)
		}
	}
	if !(s.Factor > 0 && s.Factor <= math.MaxFloat32 && s.Dropout >= 0 && s.Dropout < 1) {
		return fmt.Errorf("attention: the scale %v must be positive, and the dropout %v at least 0 and below 1", s.Factor, s.Dropout)
	}
	return s.returns(s.shaped(q[0], q[1], q[2], v[3]))
}

func attentionCost(o Op, first int, products int64) Cost {
	return Cost{Syncs: 1, Exchange: o.Bytes(), FLOPs: 2 * products * int64(o.in(first).Shape.Len()) * int64(o.in(first + 1).Shape[1])}
}

// queryBlock is the number of queries handled at a time. It decides the order
// of the sums in the gradients of keys and values.
const queryBlock = 32

// headLayout says where each head's [time, dim] matrix lies in the tensor'th operand from the queries on, and in its gradient.
type headLayout struct{ tensor, left, stride, time, heads, dim int }

func dense(tensor int, s ir.Shape) headLayout {
	return headLayout{tensor, 0, s[2] * s[3], s[1], s[2], s[3]}
}

func (l headLayout) in(tensors [][]float32, sample, head int) kernel.Matrix {
	left := l.left + head*l.dim
	return matrix(tensors[l.tensor], sample, l.time, l.stride, false).Slice(0, l.time, left, left+l.dim)
}

type attention struct {
	*Exec
	first      int // the operand that has the queries
	q, k, v, y headLayout
	batch      int
	scale      float32
	causal     bool
	mask       *strided
}

func newAttention(x *Exec, first int) *attention {
	q, k, v := x.in(first).Shape, x.in(first+1).Shape, x.in(first+2).Shape
	a := &attention{x, first, dense(0, q), dense(1, k), dense(2, v), dense(0, ir.Shape{q[0], q[1], q[2], v[3]}), q[0], x.Factor, x.Causal, nil}
	if len(x.In) > first+3 {
		a.mask = broadcasting(x.in(first+3).Shape, ir.Shape{q[0], q[2], q[1], k[1]})
	}
	return a
}

func packedAttention(x *Exec, first int) *attention {
	qkv := x.in(first).Shape
	width, dim := qkv[2]/3, qkv[2]/3/x.Heads
	part := func(i, parts int) headLayout { return headLayout{0, i * width, parts * width, qkv[1], x.Heads, dim} }
	return &attention{x, first, part(0, 3), part(1, 3), part(2, 3), part(0, 1), qkv[0], float32(1 / math.Sqrt(float64(dim))), true, nil}
}

// each shares the heads of keys and values among the threads.
func (a *attention) each(pass func(a *attention, t *thread, sample, keyHead int)) Kernel {
	return a.Exec.each(a.batch*a.k.heads, a.q.time*a.k.time, func(t *thread, i int) { pass(a, t, i/a.k.heads, i%a.k.heads) })
}

func (a *attention) forward(t *thread, sample, keyHead int) {
	in, served := a.Src[a.first:], a.q.heads/a.k.heads
	keys, free := copied(t, t.Aligned(a.k.time*(a.k.dim+a.v.dim+queryBlock)), a.k.in(in, sample, keyHead).T())
	v, free := copied(t, free, a.v.in(in, sample, keyHead))
	for head := keyHead * served; head < (keyHead+1)*served; head++ {
		q, y := a.q.in(in, sample, head), a.y.in(a.Dst, sample, head)
		for lo := 0; lo < q.Rows; lo += queryBlock {
			hi, place := min(lo+queryBlock, q.Rows), (sample*a.q.heads+head)*q.Rows+lo
			p := a.weights(t, free, rows(q, lo, hi), keys, place)
			a.drop(t, p, place)
			product(t, rows(y, lo, hi), p, rows(v, 0, p.Cols), false)
		}
	}
}

// backward takes the last queries first. They see the most keys, so they set
// dk and dv, and the earlier ones add to that.
func (a *attention) backward(t *thread, sample, keyHead int) {
	in, served := a.Src[a.first:], a.q.heads/a.k.heads
	dk, dv := a.k.in(a.Dst, sample, keyHead), a.v.in(a.Dst, sample, keyHead)
	k, free := copied(t, t.Aligned(a.k.time*(2*a.k.dim+a.v.dim+2*queryBlock)+queryBlock*(a.k.dim+a.v.dim)), a.k.in(in, sample, keyHead))
	keys, free := copied(t, free, k.T())
	values, free := copied(t, free, a.v.in(in, sample, keyHead).T())
	for i := a.q.time; a.causal && i < k.Rows; i++ {
		clear(dk.Row(i))
		clear(dv.Row(i))
	}
	adds := false
	for head := keyHead * served; head < (keyHead+1)*served; head++ {
		q, dq, dy := a.q.in(in, sample, head), a.q.in(a.Dst, sample, head), a.y.in(a.Src, sample, head)
		for lo := (q.Rows - 1) / queryBlock * queryBlock; lo >= 0; lo -= queryBlock {
			hi, place := min(lo+queryBlock, q.Rows), (sample*a.q.heads+head)*q.Rows+lo
			qBlock, rest := copied(t, free, rows(q, lo, hi))
			dyBlock, rest := copied(t, rest, rows(dy, lo, hi))
			p := a.weights(t, rest, qBlock, keys, place)
			ds := kernel.Dense(rest[len(p.Data):], p.Rows, p.Cols)
			product(t, ds, dyBlock, values.Slice(0, values.Rows, 0, p.Cols), false)
			a.drop(t, ds, place)
			t.SoftmaxGrad(ds.Data, ds.Data, p.Data, p.Cols, a.scale)
			a.drop(t, p, place)
			product(t, rows(dq, lo, hi), ds, rows(k, 0, p.Cols), false)
			product(t, rows(dk, 0, p.Cols), ds.T(), qBlock, adds)
			product(t, rows(dv, 0, p.Cols), p.T(), dyBlock, adds)
			adds = true
		}
	}
}

// weights returns, in buffer, the weights that some queries give to the keys that the last of them sees.
// place is the first one's row among all of [batch, heads, queries].
func (a *attention) weights(t *thread, buffer []float32, q, keys kernel.Matrix, place int) kernel.Matrix {
	first, seen := place%a.q.time, keys.Cols
	if a.causal {
		seen = min(seen, first+q.Rows)
	}
	p := kernel.Dense(buffer, q.Rows, seen)
	product(t, p, q, keys.Slice(0, keys.Rows, 0, seen), false)
	for i := 0; a.causal && i < p.Rows; i++ { // Masking, rather than a shorter row, keeps the softmax in whole vectors.
		copy(p.Row(i)[min(first+i+1, seen):], masked[:])
	}
	if a.mask == nil {
		t.Softmax(p.Data, p.Data, seen, a.scale, 1)
		return p
	}
	for i := range p.Rows {
		scores := p.Row(i)
		t.AddScaled(scores, a.Src[a.first+3][a.mask.offset((place+i)*keys.Cols):], scores, a.scale)
		if t.Greatest(scores) == masked[0] {
			clear(scores)
		} else {
			t.Softmax(scores, scores, seen, 1, 1)
		}
	}
	return p
}

// drop applies the dropout of the weights whose first row is at place.
func (a *attention) drop(t *thread, p kernel.Matrix, place int) {
	if a.Dropout == 0 {
		return
	}
	stream, first := random.New(a.Seed, random.Dropout, uint64(a.Step), uint64(a.Index)), a.FirstElement(a.batch*a.q.heads*a.q.time*a.k.time)
	for i := range p.Rows {
		t.Dropout(p.Row(i), p.Row(i), a.Dropout, stream, first+uint64((place+i)*a.k.time))
	}
}

// masked is a constant run of scores whose weight is zero.
var masked = func() (scores [queryBlock]float32) {
	for i := range scores {
		scores[i] = float32(math.Inf(-1))
	}
	return scores
}()

func rows(m kernel.Matrix, lo, hi int) kernel.Matrix { return m.Slice(lo, hi, 0, m.Cols) }

// copied returns a dense copy of m at the start of buffer, and the rest of buffer.
// Products read a small dense operand where it lies, and would pack a head's own rows each time.
func copied(t *thread, buffer []float32, m kernel.Matrix) (kernel.Matrix, []float32) {
	dense := kernel.Dense(buffer, m.Rows, m.Cols)
	t.Copy(dense, m)
	return dense, buffer[len(dense.Data):]
}

func product(t *thread, c, a, b kernel.Matrix, accumulate bool) {
	t.Multiply(kernel.Product{C: c, A: a, B: b, Accumulate: accumulate})
}
