package compile

import (
	"fmt"
	"maps"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// backward builds the backward pass, one forward op at a time from the last.
type backward struct {
	g       *ir.Graph
	needed  []bool        // the value depends on something whose gradient is wanted
	weights map[ir.ID]int // index in Variables
	asked   map[ir.ID]bool
	sums    map[ir.ID]ir.ID // each value's gradient so far
	windows map[ir.ID]ir.ID // the part of it that comes from slices, built up in one tensor

	op      ir.Op // the forward op in hand
	emitted int
}

// differentiate appends the ops that add each micro batch's gradients to the accumulators.
func differentiate(g *ir.Graph) error {
	b := &backward{
		g: g, weights: map[ir.ID]int{}, asked: map[ir.ID]bool{},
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
	b.give(g.Loss, b.emit(ir.LossSeed, ir.Type{DType: ir.Float32, Shape: g.Values[g.Loss].Shape}))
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

func (b *backward) markNeeded() {
	g := b.g
	b.needed = make([]bool, len(g.Values))
	for v, asked := range b.asked {
		b.needed[v] = asked
	}
	for _, i := range g.Weights() {
		b.weights[g.Variables[i].Value], b.needed[g.Variables[i].Value] = i, true
	}
	for _, op := range g.Ops {
		if op.Kind != ir.Detach && slices.ContainsFunc(op.In, b.wants) {
			for _, v := range op.Out {
				b.needed[v] = g.Values[v].DType.Float()
			}
		}
	}
}

func (b *backward) wants(v ir.ID) bool { return b.needed[v] }

func (b *backward) begin(op ir.Op) {
	b.op, b.emitted = op, 0
	b.op.Backward = true
}

// through passes the gradients of the op's outputs to its inputs.
func (b *backward) through() error {
	reached := false
	for _, v := range b.op.Out {
		b.mergeWindows(v)
		_, ok := b.sums[v]
		reached = reached || ok
	}
	switch {
	case !reached || b.op.Kind == ir.Detach || !slices.ContainsFunc(b.op.In, b.wants):
	case b.op.Kind == ir.HostCallback:
		return ir.Failf(ir.Misuse, b.op.Source,
			"host callback %q lies between a weight and the loss, and has no gradient; Detach its inputs, or make it a custom op",
			b.op.Function)
	case b.op.Kind == ir.Custom:
		b.custom()
	default:
		b.rule(b.sums[b.op.Out[0]])
	}
	return nil
}

// give adds a term to v's gradient. A weight's terms go to accumulators of their own.
func (b *backward) give(v, term ir.ID) {
	if !b.wants(v) {
		return
	}
	t := b.typeOf(v)
	term = b.reshape(term, t.Shape)
	if t.DType.Half() && b.typeOf(term).DType != t.DType {
		term = b.emit(ir.Cast, t, term)
	}
	if _, isWeight := b.weights[v]; isWeight {
		b.accumulate(v, ir.Accumulate, ir.Attrs{}, term)
		if !b.asked[v] {
			return
		}
	}
	if sum, ok := b.sums[v]; ok {
		term = b.emit(ir.Add, t, sum, term)
	}
	b.sums[v] = term
}

// accumulate emits an op whose result is a new accumulator of a weight.
func (b *backward) accumulate(weight ir.ID, kind ir.Kind, attrs ir.Attrs, in ...ir.ID) {
	attrs.Adds = true
	sum := b.emitWith(kind, attrs, ir.Type{DType: ir.Float32, Shape: b.typeOf(weight).Shape}, in...)
	b.g.Accumulators = append(b.g.Accumulators, ir.Accumulator{Value: sum, Variable: b.weights[weight]})
}

func (b *backward) mergeWindows(v ir.ID) {
	if windows, ok := b.windows[v]; ok {
		delete(b.windows, v)
		b.give(v, windows)
	}
}

// finishLeaves completes the gradients of weights and inputs, and points gradient outputs at theirs.
func (b *backward) finishLeaves() {
	for _, v := range slices.Sorted(maps.Keys(b.windows)) {
		b.mergeWindows(v)
	}
	for i, o := range b.g.Outputs {
		if o.Gradient {
			t := ir.Type{DType: ir.Float32, Shape: b.typeOf(o.Value).Shape}
			b.g.Outputs[i].Value = b.emit(ir.Unscale, t, b.sumOrZeros(o.Value))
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
			finish := beside(&op, ir.Finish, g.Values[g.Variables[variable].Value].Name+"/finish", op.Out[0])
			finish.Index = variable
			g.Ops = append(g.Ops, finish)
		}
	}
}

func (b *backward) typeOf(v ir.ID) ir.Type { return b.g.Values[v].Type }

func (b *backward) sumOrZeros(v ir.ID) ir.ID {
	if sum, ok := b.sums[v]; ok {
		return sum
	}
	return b.zeros(b.typeOf(v))
}

func (b *backward) zeros(t ir.Type) ir.ID { return b.emitWith(ir.Init, ir.Attrs{Zeroed: true}, t) }

func (b *backward) reshape(v ir.ID, shape ir.Shape) ir.ID {
	t := b.typeOf(v)
	if slices.Equal(t.Shape, shape) {
		return v
	}
	return b.emit(ir.Reshape, ir.Type{DType: t.DType, Shape: shape}, v)
}

func (b *backward) emit(kind ir.Kind, t ir.Type, in ...ir.ID) ir.ID {
	return b.emitWith(kind, ir.Attrs{}, t, in...)
}

func (b *backward) emitWith(kind ir.Kind, attrs ir.Attrs, t ir.Type, in ...ir.ID) ir.ID {
	return b.g.Emit(b.next(kind, attrs, in), t)[0]
}

// next returns the next op of the forward op's gradient, named as in "dense/grad_1".
func (b *backward) next(kind ir.Kind, attrs ir.Attrs, in []ir.ID) ir.Op {
	name := b.op.Name + "/grad"
	if b.emitted > 0 {
		name = fmt.Sprintf("%s_%d", name, b.emitted)
	}
	b.emitted++
	op := beside(&b.op, kind, name, in...)
	op.Attrs = attrs
	if kind == ir.Dropout {
		op.Index = b.op.Index
	}
	return op
}
