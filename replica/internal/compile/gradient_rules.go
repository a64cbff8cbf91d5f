package compile

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// rule emits the gradients of the op in hand, given that of its result.
// It may emit one that nothing wants: pruning takes it out.
func (b *backward) rule(dy ir.ID) {
	op, x, y := b.op, b.op.In[0], b.op.Out[0]
	direct := func(kind ir.Kind, in ...ir.ID) { b.give(x, b.emitWith(kind, op.Attrs, b.typeOf(x), in...)) }
	switch op.Kind {
	case ir.Cast, ir.Reshape:
		b.give(x, dy)
	case ir.Scale, ir.Dropout, ir.CrossReplicaSum:
		direct(op.Kind, dy)
	case ir.ReLU:
		direct(ir.ReLUGrad, dy, y)
	case ir.GELU:
		direct(ir.GELUGrad, dy, x)
	case ir.Tanh:
		direct(ir.TanhGrad, dy, y)
	case ir.Sigmoid:
		direct(ir.SigmoidGrad, dy, y)
	case ir.Softmax:
		direct(ir.SoftmaxGrad, dy, y)
	case ir.Exp:
		direct(ir.Mul, dy, y)
	case ir.Log:
		direct(ir.Div, dy, x)
	case ir.Sqrt:
		direct(ir.Div, b.scale(dy, 0.5), y)
	case ir.Attention:
		direct(ir.AttentionGrad, dy, x)
	case ir.Gather:
		direct(ir.GatherGrad, dy, op.In[1])
	case ir.CrossEntropy:
		direct(ir.CrossEntropyGrad, dy, x, op.In[1])
	case ir.Sum:
		direct(ir.Expand, dy)
	case ir.Mean:
		direct(ir.Expand, b.scale(dy, float32(b.typeOf(y).Shape.Len())/float32(b.typeOf(x).Shape.Len())))
	case ir.Max:
		ties := b.emit(ir.Equal, b.typeOf(x), x, y)
		count := b.emit(ir.Sum, ir.Type{DType: ir.Float32, Shape: b.typeOf(y).Shape}, ties)
		direct(ir.Mul, ties, b.emit(ir.Div, b.typeOf(y), dy, count))
	case ir.Expand:
		b.giveSum(x, dy)
	case ir.LayerNorm:
		b.giveSum(op.In[2], dy)
		b.give(op.In[1], b.emit(ir.GainGrad, b.typeOf(op.In[1]), dy, x, op.Out[1]))
		direct(ir.LayerNormGrad, dy, x, op.Out[1], op.In[1])
	case ir.MatMul:
		b.product(dy)
	case ir.Transpose, ir.Concat, ir.Slice, ir.Update:
		b.movement(dy)
	default:
		b.arithmetic(dy)
	}
}

// arithmetic covers the elementwise ops of two operands.
func (b *backward) arithmetic(dy ir.ID) {
	x, z, y := b.op.In[0], b.op.In[1], b.op.Out[0]
	t := b.typeOf(y)
	dx, dz := dy, dy
	switch b.op.Kind {
	case ir.Sub:
		dz = b.scale(dy, -1)
	case ir.Mul:
		dx, dz = b.emit(ir.Mul, t, dy, z), b.emit(ir.Mul, t, dy, x)
	case ir.Div:
		dx = b.emit(ir.Div, t, dy, z)
		dz = b.scale(b.emit(ir.Mul, t, dx, y), -1)
	case ir.SquaredError:
		dx = b.emit(ir.Mul, t, b.emit(ir.Sub, t, x, z), b.scale(dy, 2))
		dz = b.scale(dx, -1)
	case ir.LogisticLoss:
		dx = b.emit(ir.LogisticLossGrad, t, dy, x, z)
		dz = b.scale(b.emit(ir.Mul, t, dy, x), -1)
	}
	b.giveSum(z, dz)
	b.giveSum(x, dx)
}

// product writes a float32 weight's gradient straight into its accumulator.
func (b *backward) product(dy ir.ID) {
	x, w := b.op.In[0], b.op.In[1]
	left, right := x, dy
	if len(b.typeOf(w).Shape) == 2 {
		_, m, k, n := b.g.Product(&b.op)
		left, right = b.reshape(x, ir.Shape{m, k}), b.reshape(dy, ir.Shape{m, n})
	}
	if b.op.TransB {
		left, right = right, left
	}
	if _, isWeight := b.weights[w]; isWeight && !b.asked[w] && b.typeOf(w).DType == ir.Float32 {
		b.accumulate(w, ir.MatMul, ir.Attrs{TransA: true}, left, right)
	} else {
		b.give(w, b.emitWith(ir.MatMul, ir.Attrs{TransA: true}, b.typeOf(w), left, right))
	}
	b.give(x, b.emitWith(ir.MatMul, ir.Attrs{TransB: !b.op.TransB}, b.typeOf(x), dy, w))
}

// movement covers the ops that only move elements.
func (b *backward) movement(dy ir.ID) {
	op, x := b.op, b.op.In[0]
	switch op.Kind {
	case ir.Transpose:
		inverse := make([]int, len(op.Axes))
		for i, axis := range op.Axes {
			inverse[axis] = i
		}
		b.give(x, b.emitWith(ir.Transpose, ir.Attrs{Axes: inverse}, b.typeOf(x), dy))
	case ir.Concat:
		start := 0
		for _, part := range op.In {
			t := b.typeOf(part)
			b.give(part, b.emitWith(ir.Slice, ir.Attrs{Axes: op.Axes, Offsets: []int{start}}, t, dy))
			start += t.Shape[op.Axes[0]]
		}
	case ir.Slice:
		sum, ok := b.windows[x]
		if !ok {
			sum = b.zeros(b.typeOf(x))
		}
		op.Adds = !op.NoOverlap
		b.windows[x] = b.emitWith(ir.Update, op.Attrs, b.typeOf(x), append([]ir.ID{sum, dy}, op.In[1:]...)...)
	case ir.Update:
		window, index := op.In[1], op.In[2]
		b.give(window, b.emitWith(ir.Slice, op.Attrs, b.typeOf(window), dy, index))
		if !op.NoOverlap {
			dy = b.emitWith(ir.Update, op.Attrs, b.typeOf(x), dy, b.zeros(b.typeOf(window)), index)
		}
		b.give(x, dy)
	}
}

func (b *backward) custom() {
	in := slices.Concat(b.op.In, b.op.Out)
	for _, v := range b.op.Out {
		in = append(in, b.sumOrZeros(v))
	}
	types := make([]ir.Type, len(b.op.In))
	for i, v := range b.op.In {
		types[i] = b.typeOf(v)
	}
	for i, term := range b.g.Emit(b.next(ir.CustomGrad, b.op.Attrs, in), types...) {
		b.give(b.op.In[i], term)
	}
}

// giveSum gives v a term that has to be summed over the axes along which v was broadcast.
func (b *backward) giveSum(v, term ir.ID) {
	if t := b.typeOf(v); t.Shape.Len() != b.typeOf(term).Shape.Len() {
		term = b.emit(ir.Sum, t, term)
	}
	b.give(v, term)
}

func (b *backward) scale(v ir.ID, factor float32) ir.ID {
	return b.emitWith(ir.Scale, ir.Attrs{Factor: factor}, b.typeOf(v), v)
}
