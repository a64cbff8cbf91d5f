package expr

import (
	"slices"

	"github.com/polaunch/polaunch/replica"
)

// Reshape gives the elements another shape.
func (v *Value) Reshape(shape ...int) *Value {
	Require(Elements(shape) == v.Len(), "the elements of shape %v do not fill %v", v.Shape, shape)
	switch {
	case slices.Equal(shape, v.Shape):
		return v
	case v.op == "reshape":
		return v.in[0].Reshape(shape...)
	case v.IsConstant():
		return v.reshapeConstant(shape)
	}
	return v.derive("reshape", shape, func(_ *emitter, in []placed) placed { return in[0].reshape(shape) })
}

// reshapeConstant keeps the repeats if only axes of extent 1 come and go.
func (v *Value) reshapeConstant(shape []int) *Value {
	from, to := placed{dims: v.Shape}.long(Count(v.Rank())), placed{dims: shape}.long(Count(len(shape)))
	if !slices.Equal(pick(v.Shape, from), pick(shape, to)) {
		return v.b.constant(v.Type, shape, shape, v.Numbers())
	}
	strides := make([]int, len(shape))
	for i, stride := range pick(v.strides(), from) {
		strides[to[i]] = stride
	}
	return v.view(shape, strides, 0)
}

// reshape moves no data if each run of axes that is split or joined lies together in memory.
func (p placed) reshape(shape []int) placed {
	out := inOrder(p.t, p.dims[0], shape)
	from, to, memory := p.long(Count(len(p.dims))), out.long(out.order), p.long(p.order)
	if slices.IsSorted(memory) {
		return out
	}
	runs := make([][]int, len(memory)) // the new axes, by where their run starts in memory
	for len(from) > 0 {
		n, m := 1, 1
		for Elements(pick(p.dims, from[:n])) != Elements(pick(out.dims, to[:m])) {
			if Elements(pick(p.dims, from[:n])) < Elements(pick(out.dims, to[:m])) {
				n++
			} else {
				m++
			}
		}
		start := slices.Index(memory, from[0])
		if !slices.Equal(memory[start:min(start+n, len(memory))], from[:n]) {
			out.t = p.full(Count(len(p.dims)))
			return out
		}
		runs[start], from, to = to[:m], from[n:], to[m:]
	}
	out.order = append(without(out.order, out.long(out.order)...), slices.Concat(runs...)...)
	return out
}

// Unsqueeze inserts an axis of extent 1.
func (v *Value) Unsqueeze(axis int) *Value {
	return v.Reshape(slices.Insert(slices.Clone(v.Shape), Axis(axis, v.Rank()+1), 1)...)
}

// Squeeze removes an axis of extent 1.
func (v *Value) Squeeze(axis int) *Value {
	Require(v.Dim(axis) == 1, "axis %d of %v does not have extent 1", axis, v)
	return v.Reshape(slices.Delete(slices.Clone(v.Shape), v.Axis(axis), v.Axis(axis)+1)...)
}

// Flatten makes a matrix whose columns are the axes from the given one on.
func (v *Value) Flatten(axis int) *Value {
	return v.Reshape(Elements(v.Shape[:axis]), Elements(v.Shape[axis:]))
}

// Transpose makes axis order[i] of v the result's axis i.
func (v *Value) Transpose(order ...int) *Value {
	Require(slices.Equal(slices.Sorted(slices.Values(order)), Count(v.Rank())), "%v is no order of the axes of %v", order, v)
	switch {
	case slices.IsSorted(order):
		return v
	case v.op == "transpose":
		return v.in[0].Transpose(pick(v.axes, order)...)
	case v.IsConstant():
		return v.view(pick(v.Shape, order), pick(v.strides(), order), 0)
	}
	shape := pick(v.Shape, order)
	out := v.derive("transpose", shape, func(_ *emitter, in []placed) placed {
		out := inOrder(in[0].t, in[0].dims[0], shape)
		for i, axis := range in[0].order {
			out.order[i] = slices.Index(order, axis-1) + 1
		}
		return out
	})
	out.axes = order
	return out
}

// Swap exchanges two axes.
func (v *Value) Swap(a, b int) *Value {
	order := Count(v.Rank())
	order[v.Axis(a)], order[v.Axis(b)] = v.Axis(b), v.Axis(a)
	return v.Transpose(order...)
}

// Expand broadcasts v against a shape.
func (v *Value) Expand(shape []int) *Value {
	shape = Broadcast(v.Shape, shape)
	switch v = v.Reshape(append(ones(len(shape)-v.Rank()), v.Shape...)...); {
	case slices.Equal(shape, v.Shape):
		return v
	case v.IsConstant():
		return v.view(shape, v.strides(), 0)
	}
	return v.compact().derive("expand", shape, func(_ *emitter, in []placed) placed {
		out := inOrder(replica.Tensor{}, in[0].dims[0], shape)
		out.t = in[0].full(out.order).Broadcast(out.dims...)
		return out
	})
}

// Slice takes count elements along an axis, from start on and step apart. They must exist.
func (v *Value) Slice(axis, start, count, step int) *Value {
	axis = v.Axis(axis)
	last, shape := start+(count-1)*step, with(v.Shape, axis, count)
	Require(count == 0 || count > 0 && min(start, last) >= 0 && max(start, last) < v.Shape[axis], "%d to %d is not within axis %d of %v", start, last, axis, v)
	switch {
	case count == v.Shape[axis] && step == 1:
		return v
	case v.IsConstant():
		strides := v.strides()
		return v.view(shape, with(strides, axis, strides[axis]*step), start*strides[axis])
	case step != 1 && count > 1:
		return v.Gather(axis, v.b.Constant(Int, []int{count}, func(i int) float64 { return float64(start + i*step) }), NoPadding)
	}
	out := v.derive("slice", shape, func(e *emitter, in []placed) placed {
		p := in[0]
		if _, ok := e.sliced[v]; !ok {
			e.sliced[v] = p.full(p.order)
		}
		return placed{e.sliced[v].Slice(slices.Index(p.order, axis+1), start, start+count), with(p.dims, axis+1, count), p.order}
	})
	out.axes = []int{axis, start}
	return out
}

// Concat joins values along an axis.
func Concat(axis int, all ...*Value) *Value {
	parts := slices.DeleteFunc(slices.Clone(all), func(v *Value) bool { return v.Len() == 0 })
	if len(parts) < 2 {
		return append(parts, all[0])[0]
	}
	v, known := parts[0], true
	axis = v.Axis(axis)
	shape := with(v.Shape, axis, 0)
	for _, part := range parts {
		Require(part.Type == v.Type && part.Rank() == v.Rank() && slices.Equal(with(part.Shape, axis, shape[axis]), shape),
			"%v and %v may differ only along axis %d", v, part, axis)
		shape[axis], known = shape[axis]+part.Shape[axis], known && part.IsConstant()
	}
	if known {
		data, rows, left := v.b.room(shape), Elements(shape[:axis]), 0
		for _, part := range parts {
			numbers, width := part.Numbers(), part.Len()/rows
			for i := range rows {
				copy(data[i*len(data)/rows+left:], numbers[i*width:][:width])
			}
			left += width
		}
		return v.b.constant(v.Type, shape, shape, data)
	}
	out := v.derive("concat", shape, func(_ *emitter, in []placed) placed {
		out, tensors := together(shape, in), make([]replica.Tensor, len(in))
		for i, p := range in {
			tensors[i] = p.repeated(out.dims[0]).full(out.order)
		}
		out.t = tensors[0].Concat(slices.Index(out.order, axis+1), tensors[1:]...)
		return out
	}, parts[1:]...)
	out.axes = []int{axis}
	return out
}

// NoPadding tells [Value.Gather] that every row gets its gradient.
const NoPadding = -1

// Wrap counts negative indexes into an axis of the given extent from its end.
func (v *Value) Wrap(extent int) *Value {
	Require(v.Type == Int, "indexes must be integers, not %v", v)
	out := v.Less(v.Like(0)).Where(v.Plus(float64(extent)), v)
	if out.op == "where" {
		out.op = "wrap"
	}
	return out
}

// Gather replaces an axis by the axes of indexes into it, none of them negative.
func (v *Value) Gather(axis int, indexes *Value, padding int) *Value {
	axis = v.Axis(axis)
	shape := slices.Concat(v.Shape[:axis], indexes.Shape, v.Shape[axis+1:])
	if indexes.IsConstant() {
		rows, inner := indexes.Ints(), Elements(v.Shape[axis+1:])
		for _, row := range rows {
			Require(row >= 0 && row < v.Shape[axis], "axis %d of %v has no index %d", axis, v, row)
		}
		switch {
		case v.IsConstant():
			numbers := v.Numbers()
			return v.b.Constant(v.Type, shape, func(i int) float64 {
				return numbers[(i/inner/len(rows)*v.Shape[axis]+rows[i/inner%len(rows)])*inner+i%inner]
			})
		case len(rows) == v.Shape[axis] && slices.Equal(rows, Count(len(rows))) && padding == NoPadding:
			return v.Reshape(shape...)
		case len(rows) == 1 && padding == NoPadding:
			return v.Slice(axis, rows[0], 1, 1).Reshape(shape...)
		}
	}
	out := v.derive("gather", shape, func(e *emitter, in []placed) placed { return e.gather(in[0], in[1], axis+1, padding, shape) }, indexes)
	out.axes = []int{axis}
	return out
}

// gather puts the axis outermost, so that each index picks one run of memory.
func (e *emitter) gather(table, indexes placed, axis, padding int, shape []int) placed {
	out := inOrder(replica.Tensor{}, max(table.dims[0], indexes.dims[0]), shape)
	front, rows := []int{axis}, indexes.full(Count(len(indexes.dims)))
	out.order = nil
	if indexes.dims[0] == out.dims[0] { // The hidden axis goes with the indexes.
		front, out.order = []int{0, axis}, []int{0}
	}
	if table.dims[0] > 1 && indexes.dims[0] > 1 { // Each copy has a table of its own.
		starts := replica.Array{Shape: with(ones(len(indexes.dims)), 0, table.dims[0])}
		for i := range table.dims[0] {
			starts.Int32 = append(starts.Int32, int32(i*table.dims[axis]))
		}
		rows = rows.Add(e.g.Constant(starts))
	}
	for i := range len(indexes.dims) - 1 {
		out.order = append(out.order, axis+i)
	}
	rest := without(table.order, front...)
	for _, other := range rest {
		if other > axis {
			other += len(indexes.dims) - 2
		}
		out.order = append(out.order, other)
	}
	t := table.as(slices.Concat(front, rest), Elements(pick(table.dims, front)), Elements(pick(table.dims, rest)))
	if padding == NoPadding {
		out.t = t.Gather(rows)
	} else {
		out.t = t.GatherPadded(rows, padding)
	}
	return out
}
