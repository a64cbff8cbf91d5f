package ops

import (
	"fmt"
	"maps"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Backward builds the backward pass, one forward op at a time from the last.
type Backward struct {
	Op          // the forward op in hand
	emitted int // of its gradient's ops

	needed  []bool        // the value depends on something whose gradient is wanted
	weights map[ir.ID]int // index in Variables
	asked   map[ir.ID]bool
	sums    map[ir.ID]ir.ID // each value's gradient so far
	windows map[ir.ID]ir.ID // the part of it that comes from slices, built up in one tensor
}

// Differentiate appends the ops that add each micro batch's gradients to the accumulators.
func Differentiate(g *ir.Graph) error {
	b := &Backward{
		Op: Op{Graph: g}, weights: map[ir.ID]int{}, asked: map[ir.ID]bool{},
		sums: map[ir.ID]ir.ID{}, windows: map[ir.ID]ir.ID{},
	}
	for _, o := range g.Outputs {
		if o.Gradient && !g.Training() {
			return ir.Failf(ir.Misuse, "", "output %s is a gradient, and the graph minimises nothing", o.Name)
		}
		b.asked[o.Value] = b.asked[o.Value] || o.Gradient
	}
	if !g.Training() {
		return nil
	}
	b.markNeeded()
	forward := slices.Clone(g.Ops)

	b.begin(ir.Op{Site: ir.Site{Name: "loss", Layer: max(len(g.Layers)-1, 0)}})
	b.give(g.Loss, b.emit(lossSeed, float32s(g.Values[g.Loss].Shape...)))
	for _, op := range slices.Backward(forward) {
		b.begin(op)
		if err := b.through(); err != nil {
			return err
		}
	}
	b.begin(ir.Op{Site: ir.Site{Name: "inputs"}})
	b.finishLeaves()
	if len(g.Accumulators) == 0 && !slices.Contains(slices.Collect(maps.Values(b.asked)), true) {
		return ir.Failf(ir.Misuse, "", "the loss %s depends on no weight", g.Values[g.Loss].Name)
	}
	finishAccumulators(g)
	return nil
}

func (b *Backward) markNeeded() {
	g := b.Graph
	b.needed = make([]bool, len(g.Values))
	for v, asked := range b.asked {
		b.needed[v] = asked
	}
	for _, i := range g.Weights() {
		b.weights[g.Variables[i].Value], b.needed[g.Variables[i].Value] = i, true
	}
	for _, op := range g.Ops {
		if !Is(op.Kind, Detached) && slices.ContainsFunc(op.In, b.wants) {
			for _, v := range op.Out {
				b.needed[v] = g.Values[v].DType.Float()
			}
		}
	}
}

func (b *Backward) wants(v ir.ID) bool { return b.needed[v] }

func (b *Backward) begin(op ir.Op) {
	op.Backward = true
	b.Op.Op, b.emitted = &op, 0
}

// through passes the gradients of the op's outputs to its inputs.
func (b *Backward) through() error {
	reached := false
	for _, v := range b.Out {
		b.mergeWindows(v)
		_, ok := b.sums[v]
		reached = reached || ok
	}
	switch rule := Of(b.Kind).Gradient; {
	case !reached || Is(b.Kind, Detached) || !slices.ContainsFunc(b.In, b.wants):
	case rule != nil:
		rule(b, b.sums[b.Out[0]])
	case b.Kind == HostCallback:
		return ir.Failf(ir.Misuse, b.Source,
			"host callback %q lies between a weight and the loss, and has no gradient; Detach its inputs, or make it a custom op", b.Function)
	default:
		return ir.Failf(ir.Misuse, b.Source, "op %s lies between a weight and the loss, and %s has no gradient", b.Name, b.Kind)
	}
	return nil
}

// give adds a term to v's gradient. A weight's terms go to accumulators of their own.
func (b *Backward) give(v, term ir.ID) {
	if !b.wants(v) {
		return
	}
	t := b.typeOf(v)
	term = b.reshape(term, t.Shape)
	if t.DType.Half() && b.typeOf(term).DType != t.DType {
		term = b.emit(Cast, t, term)
	}
	if _, isWeight := b.weights[v]; isWeight {
		b.accumulate(v, accumulate, ir.Attrs{}, term)
		if !b.asked[v] {
			return
		}
	}
	if sum, ok := b.sums[v]; ok {
		term = b.emit(Add, t, sum, term)
	}
	b.sums[v] = term
}

// accumulate emits an op whose result is a new accumulator of a weight.
func (b *Backward) accumulate(weight ir.ID, kind ir.Kind, attrs ir.Attrs, in ...ir.ID) {
	attrs.Adds = true
	sum := b.emitWith(kind, attrs, float32s(b.typeOf(weight).Shape...), in...)
	b.Graph.Accumulators = append(b.Graph.Accumulators, ir.Accumulator{Value: sum, Variable: b.weights[weight]})
}

func (b *Backward) mergeWindows(v ir.ID) {
	if windows, ok := b.windows[v]; ok {
		delete(b.windows, v)
		b.give(v, windows)
	}
}

// finishLeaves completes the gradients of weights and inputs, and points gradient outputs at theirs.
func (b *Backward) finishLeaves() {
	for _, v := range slices.Sorted(maps.Keys(b.windows)) {
		b.mergeWindows(v)
	}
	for i, o := range b.Graph.Outputs {
		if o.Gradient {
			b.Graph.Outputs[i].Value = b.emit(unscale, float32s(b.typeOf(o.Value).Shape...), b.sumOrZeros(o.Value))
		}
	}
}

// finishAccumulators puts a finish op after the last accumulator of each weight. That accumulator
// is the optimizer's, so that one phase alone touches the optimizer's buffer.
func finishAccumulators(g *ir.Graph) {
	last := map[int]int{}
	for i, a := range g.Accumulators {
		last[a.Variable] = i
	}
	finishes := map[ir.ID]int{}
	for variable, i := range last {
		g.Accumulators[i].First = true
		finishes[g.Accumulators[i].Value] = variable
	}
	ops := g.Ops
	g.Ops = nil
	for _, op := range ops {
		g.Ops = append(g.Ops, op)
		if !op.Adds {
			continue
		}
		if variable, ok := finishes[op.Out[0]]; ok {
			finish := op.Derive(Finish, g.Values[g.Variables[variable].Value].Name+"/finish", op.Out[0])
			finish.Index = variable
			g.Ops = append(g.Ops, finish)
		}
	}
}

func (b *Backward) typeOf(v ir.ID) ir.Type { return b.Graph.Values[v].Type }

func (b *Backward) sumOrZeros(v ir.ID) ir.ID {
	if sum, ok := b.sums[v]; ok {
		return sum
	}
	return b.zeros(b.typeOf(v))
}

func (b *Backward) zeros(t ir.Type) ir.ID { return b.emitWith(Init, ir.Attrs{Zeroed: true}, t) }

func (b *Backward) reshape(v ir.ID, shape ir.Shape) ir.ID {
	t := b.typeOf(v)
	if slices.Equal(t.Shape, shape) {
		return v
	}
	return b.emit(Reshape, ir.Type{DType: t.DType, Shape: shape}, v)
}

func (b *Backward) emit(kind ir.Kind, t ir.Type, in ...ir.ID) ir.ID {
	return b.emitWith(kind, ir.Attrs{}, t, in...)
}

func (b *Backward) emitWith(kind ir.Kind, attrs ir.Attrs, t ir.Type, in ...ir.ID) ir.ID {
	return b.emitAll(kind, attrs, []ir.Type{t}, in...)[0]
}

// emitAll adds the next op of the forward op's gradient, named as in "dense/grad_1".
func (b *Backward) emitAll(kind ir.Kind, attrs ir.Attrs, types []ir.Type, in ...ir.ID) []ir.ID {
	name := b.Name + "/grad"
	if b.emitted > 0 {
		name = fmt.Sprintf("%s_%d", name, b.emitted)
	}
	b.emitted++
	op := b.Derive(kind, name, in...)
	op.Attrs = attrs
	if Is(kind, Random) {
		op.Index = b.Index
	}
	return b.Graph.Emit(op, types...)
}

func (b *Backward) scale(v ir.ID, factor float32) ir.ID {
	return b.emitWith(Scale, ir.Attrs{Factor: factor}, b.typeOf(v), v)
}

// giveOp gives the first operand the result of an op with the forward op's attributes.
func (b *Backward) giveOp(kind ir.Kind, in ...ir.ID) {
	b.give(b.In[0], b.emitWith(kind, b.Attrs, b.in(0), in...))
}

// giveProduct gives v the result of an op that can add to its result. A float32 weight's goes straight into its accumulator.
func (b *Backward) giveProduct(v ir.ID, kind ir.Kind, attrs ir.Attrs, in ...ir.ID) {
	if _, isWeight := b.weights[v]; isWeight && !b.asked[v] && b.typeOf(v).DType == ir.Float32 {
		b.accumulate(v, kind, attrs, in...)
	} else {
		b.give(v, b.emitWith(kind, attrs, b.typeOf(v), in...))
	}
}

// giveSum gives v a term that has to be summed over the axes along which v was broadcast.
func (b *Backward) giveSum(v, term ir.ID) {
	if t := b.typeOf(v); t.Shape.Len() != b.typeOf(term).Shape.Len() {
		term = b.emit(Sum, t, term)
	}
	b.give(v, term)
}

// giveBoth is giveSum for the two operands of an elementwise op.
func (b *Backward) giveBoth(first, second ir.ID) {
	b.giveSum(b.In[1], second)
	b.giveSum(b.In[0], first)
}

// identity is the gradient rule of an op that changes no value, and selfAdjoint that of a symmetric linear map.
func identity(b *Backward, dy ir.ID)    { b.give(b.In[0], dy) }
func selfAdjoint(b *Backward, dy ir.ID) { b.giveOp(b.Kind, dy) }
