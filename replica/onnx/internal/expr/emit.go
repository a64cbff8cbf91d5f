package expr

import (
	"slices"

	"github.com/polaunch/polaunch/replica"
)

type emitter struct {
	g *replica.Graph
	// The micro batch is so many copies of the file's batch, less the samples that are missing from the last.
	batch, copies, missing int
	// A value's slices share one view of it, so that their gradients fill one tensor.
	sliced map[*Value]replica.Tensor
}

// Emit adds to g the ops that the outputs need, and returns the outputs, with the input's samples along their first axis.
func (b *Builder) Emit(g *replica.Graph, outputs ...*Value) []replica.Tensor {
	needed := b.needed(outputs...)
	defer g.SetLocation("")
	e, done, layers := &emitter{g: g, batch: 1, copies: 1, sliced: map[*Value]replica.Tensor{}}, map[*Value]placed{}, map[string]bool{"": true}
	for _, v := range b.values {
		if !needed[v] {
			continue
		}
		if b.At = v.at; !layers[v.at.Layer] {
			layers[v.at.Layer] = true
			g.Layer(v.at.Layer)
		}
		g.SetLocation(v.at.Location)
		in := make([]placed, len(v.in))
		for i, operand := range v.in {
			if _, ok := done[operand]; !ok {
				done[operand] = operand.emitConstant(g)
			}
			in[i] = done[operand]
		}
		if done[v] = v.emit(e, in); g.Err() != nil {
			return nil
		}
	}
	tensors := make([]replica.Tensor, len(outputs))
	for i, v := range outputs {
		if v.IsConstant() {
			done[v] = v.emitConstant(g)
		}
		tensors[i] = e.result(done[v])
	}
	return tensors
}

func (b *Builder) needed(outputs ...*Value) map[*Value]bool {
	needed := map[*Value]bool{}
	for _, v := range outputs {
		needed[v] = true
	}
	for _, v := range slices.Backward(b.values) {
		for i := 0; needed[v] && i < len(v.in); i++ {
			needed[v.in[i]] = true
		}
	}
	return needed
}

func (e *emitter) result(p placed) replica.Tensor {
	if p.dims[0] == 1 && e.missing == 0 {
		return p.as(Count(len(p.dims)), p.dims[1:]...)
	}
	Require(len(p.dims) > 1 && p.dims[1]%e.batch == 0, "the output, of shape %v, does not start with the file's batch of %d", p.dims[1:], e.batch)
	rows := p.dims[0] * p.dims[1]
	t := p.as(Count(len(p.dims)), with(p.dims[1:], 0, rows)...)
	if e.missing > 0 {
		t = t.Slice(0, 0, rows-e.missing*p.dims[1]/e.batch)
	}
	return t
}

// placed is a value on the device. Its axis 0 is the hidden one, of extent 1 unless it depends on the input,
// and axis i+1 is the value's axis i. The shape of t itself means nothing.
type placed struct {
	t     replica.Tensor
	dims  []int
	order []int // the axes as they lie in memory, outermost first
}

func inOrder(t replica.Tensor, copies int, shape []int) placed {
	return placed{t, append([]int{copies}, shape...), Count(len(shape) + 1)}
}

// long lists those of the axes whose extent is above 1. Only their order matters.
func (p placed) long(axes []int) []int {
	return slices.DeleteFunc(slices.Clone(axes), func(axis int) bool { return p.dims[axis] == 1 })
}

// as returns a tensor of the given shape with the axes in the given order. It moves data only if it must.
func (p placed) as(order []int, shape ...int) replica.Tensor {
	t := p.t
	if have, want := p.long(p.order), p.long(order); !slices.Equal(have, want) {
		for i, axis := range want {
			want[i] = slices.Index(have, axis)
		}
		t = reshaped(t, pick(p.dims, have)).Transpose(want...)
	}
	return reshaped(t, shape)
}

func reshaped(t replica.Tensor, shape []int) replica.Tensor {
	if slices.Equal(t.Shape(), shape) {
		return t
	}
	return t.Reshape(shape...)
}

// full is as with a tensor axis for each of p's.
func (p placed) full(order []int) replica.Tensor { return p.as(order, pick(p.dims, order)...) }

// trimmed is full without leading extents of 1, down to the given number of axes. A weight then keeps its own shape,
// and the device's compiler sees a matmul and its bias side by side.
func (p placed) trimmed(order []int, least int) replica.Tensor {
	shape := pick(p.dims, order)
	for len(shape) > least && shape[0] == 1 {
		shape = shape[1:]
	}
	return p.as(order, shape...)
}

// shared returns a value that is the same for all samples in its own shape.
func (p placed) shared() replica.Tensor {
	Require(p.dims[0] == 1, "a weight depends on the input, which needs a file with a dynamic batch")
	return p.as(Count(len(p.dims)), p.dims[1:]...)
}

// innermost returns p's order with the given axis moved to the end.
func (p placed) innermost(axis int) []int { return append(without(p.order, axis), axis) }

func without(axes []int, gone ...int) []int {
	return slices.DeleteFunc(slices.Clone(axes), func(axis int) bool { return slices.Contains(gone, axis) })
}

// widened adds axes of extent 1 in front of the value's, up to the given rank.
func (p placed) widened(rank int) placed {
	extra := rank + 1 - len(p.dims)
	var order []int
	for _, axis := range p.order {
		if axis == 0 {
			order = append(order, Count(extra+1)...)
		} else {
			order = append(order, axis+extra)
		}
	}
	return placed{p.t, slices.Concat(p.dims[:1], ones(extra), p.dims[1:]), order}
}

// together returns the place of a result of the given shape, without its tensor. The largest operand keeps its order.
func together(shape []int, in []placed) placed {
	out, most := inOrder(replica.Tensor{}, 1, shape), 0
	for _, p := range in {
		if out.dims[0] = max(out.dims[0], p.dims[0]); Elements(p.dims) > most {
			most, out.order = Elements(p.dims), p.widened(len(shape)).order
		}
	}
	return out
}

// repeated gives p a hidden axis of so many copies.
func (p placed) repeated(copies int) placed {
	if p.dims[0] == copies {
		return p
	}
	dims := with(p.dims, 0, copies)
	return placed{p.full(p.order).Broadcast(pick(dims, p.order)...), dims, p.order}
}

// along applies f, which works on a tensor's last axis and keeps its shape, to one of p's axes.
func (p placed) along(axis int, f func(replica.Tensor) replica.Tensor) placed {
	order := p.innermost(axis + 1)
	return placed{f(p.trimmed(order, 1)), p.dims, order}
}
