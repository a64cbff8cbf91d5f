package expr

import (
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica"
)

// maskedScore is the score at or below which a mask is taken to hide a key altogether.
const maskedScore = -1e9

// scores are q·k × scale + the sum of the masks.
type scores struct {
	q, k  *Value // [..., time, dim]
	scale float64
	masks []*Value
}

// fuseAttention finds softmax(scores)·values, with perhaps dropout, and zeros for a query that sees nothing.
func fuseAttention(v *Value) *Value {
	weights, values, dropout := v.in[0], v.in[1], 0.0
	if weights.op == "dropout" {
		weights, dropout = weights.in[0], weights.number
	}
	if weights.op == "where" && weights.in[1].is(0) && isNaNTest(weights.in[0], weights.in[2]) {
		weights = weights.in[2]
	}
	if weights.op != "softmax" || weights.axes[0] != weights.Rank()-1 || weights.Rank() < 3 {
		return nil
	}
	s, ok := findScores(weights.in[0], 8)
	stack := weights.Shape[:weights.Rank()-2]
	stacked := func(x *Value) bool { return slices.Equal(x.Shape[:x.Rank()-2], stack) }
	if !ok || !(s.scale > 0 && s.scale <= math.MaxFloat32) || !stacked(s.q) || !stacked(s.k) || !stacked(values) {
		return nil
	}

	// Everything gets four axes, of which the second has the heads.
	four := func(x *Value) *Value {
		x = x.Expand(ones(len(stack) + 2))
		return x.Reshape(append([]int{Elements(x.Shape[:x.Rank()-3])}, x.Shape[x.Rank()-3:]...)...)
	}
	k, values := four(s.k), four(values)
	if few, fewValues := unrepeated(k), unrepeated(values); few.Dim(1) == fewValues.Dim(1) {
		k, values = few, fewValues
	}
	in := []*Value{k.Swap(1, 2), values.Swap(1, 2)}
	a := replica.Attention{Scale: float32(s.scale), Dropout: float32(dropout)}
	mask := v.Like(0)
	for _, m := range s.masks {
		if isCausal(m, weights.Dim(-2), weights.Dim(-1)) {
			a.Causal = true
		} else {
			mask = mask.Add(m.compact())
		}
	}
	if !mask.is(0) {
		if mask = mask.Expand(weights.Shape[weights.Rank()-1:]); mask.Rank() > 3 && Elements(mask.Shape[:mask.Rank()-3]) > 1 {
			mask = mask.Expand(append(slices.Clone(stack[:len(stack)-1]), 1, 1, 1))
		}
		in = append(in, four(mask))
	}
	return four(s.q).Swap(1, 2).attention(a, in...).Swap(1, 2).Reshape(v.Shape...)
}

// isNaNTest reports whether v is the negation of x == x.
func isNaNTest(v, x *Value) bool {
	return v.op == "equal" && v.in[1].is(0) && v.in[0].op == "equal" && v.in[0].in[0] == x && v.in[0].in[1] == x
}

// findScores looks through at most depth scales and masks for the product of queries and keys.
func findScores(v *Value, depth int) (s scores, ok bool) {
	v, scale := scaled(v)
	through := func(inner, mask *Value) bool {
		if mask.trained || depth == 0 || !slices.Equal(inner.Shape, v.Shape) {
			return false
		}
		s, ok = findScores(inner, depth-1)
		s.masks = append(s.masks, mask)
		return ok
	}
	hides := func(fill *Value) bool { x, uniform := fill.Uniform(); return uniform && x <= maskedScore }
	switch {
	case v.op == "matmul":
		q, first := scaled(v.in[0])
		k, second := scaled(v.in[1])
		s, ok = scores{q: q, k: untransposed(k), scale: first * second}, true
	case v.op == "add":
		_ = through(v.in[0], v.in[1]) || through(v.in[1], v.in[0])
	case v.op == "where" && hides(v.in[2]):
		through(v.in[1], v.in[0].Where(v.Like(0), v.in[2]))
	case v.op == "where" && hides(v.in[1]):
		through(v.in[2], v.in[0].Where(v.in[1], v.Like(0)))
	}
	for i, mask := range s.masks {
		s.masks[i] = mask.Times(scale)
	}
	s.scale *= scale
	return s, ok
}

// untransposed swaps the last two axes. It looks through the reshapes that the exporter puts round the transpose of the keys.
func untransposed(v *Value) *Value {
	if v.op != "reshape" || v.in[0].op != "transpose" || !slices.Equal(v.Shape[v.Rank()-2:], v.in[0].Shape[v.in[0].Rank()-2:]) {
		return v.Swap(-1, -2)
	}
	return v.in[0].Swap(-1, -2).Reshape(append(slices.Clone(v.Shape[:v.Rank()-2]), v.Dim(-1), v.Dim(-2))...)
}

// unrepeated returns the heads that v, of shape [batch, heads, time, dim], repeats.
func unrepeated(v *Value) *Value {
	switch {
	case v.op == "expand" && slices.Equal(v.in[0].Shape, with(v.Shape, 1, 1)):
		return v.in[0]
	case v.op == "reshape" && v.in[0].op == "expand":
		if few := v.in[0].in[0]; few.Rank() == 5 && slices.Equal(few.Shape, []int{v.Dim(0), few.Dim(1), 1, v.Dim(2), v.Dim(3)}) &&
			slices.Equal(with(v.in[0].Shape, 2, 1), few.Shape) {
			return few.Squeeze(2)
		}
	}
	return v
}

func isCausal(mask *Value, queries, keys int) bool {
	if !mask.IsConstant() || mask.Rank() < 2 || len(mask.data) != queries*keys || !slices.Equal(mask.stored[mask.Rank()-2:], []int{queries, keys}) {
		return false
	}
	for i, x := range mask.data {
		if later := i%keys > i/keys; later && !(x <= maskedScore) || !later && x != 0 {
			return false
		}
	}
	return true
}

// heads returns a value of four axes in its own order, with the hidden axis joined to the first.
func (p placed) heads() replica.Tensor {
	return p.as(Count(5), with(p.dims[1:], 0, p.dims[0]*p.dims[1])...)
}

// attention takes queries, keys and values of [batch, time, heads, dim], and perhaps a mask.
func (v *Value) attention(a replica.Attention, others ...*Value) *Value {
	shape := with(v.Shape, 3, others[1].Dim(3))
	return v.derive("attention", shape, func(_ *emitter, in []placed) placed {
		copies := together(shape, in).dims[0]
		if len(in) > 3 {
			if a.Mask = in[3].heads(); a.Mask.Dim(0) > 1 {
				whole := append([]int{copies, shape[0]}, in[3].dims[2:]...)
				a.Mask = inOrder(in[3].full(Count(5)).Broadcast(whole...), copies, whole[1:]).heads()
			}
		}
		return inOrder(in[0].repeated(copies).heads().Attention(in[1].repeated(copies).heads(), in[2].repeated(copies).heads(), a), copies, shape)
	}, others...)
}
