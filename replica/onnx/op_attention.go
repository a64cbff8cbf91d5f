package onnx

import (
	"math"

	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
)

// byHead gives a tensor of [batch, time, width] the axes [batch, heads, time, dim].
func byHead(x *value, heads int) *value {
	if x.Rank() != 3 {
		expr.Require(x.Rank() == 4, "%v must have three or four axes", x)
		return x
	}
	expr.Require(heads > 0, "needs the number of heads")
	return x.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/heads).Swap(1, 2)
}

// joinHeads undoes byHead for a node whose first input has three axes.
func (n *call) joinHeads(y *value) *value {
	if n.in(0).Rank() != 3 {
		return y
	}
	return y.Swap(1, 2).Reshape(y.Dim(0), y.Dim(2), y.Dim(1)*y.Dim(3))
}

// attention spells the operator out as the exporters do for older opsets, and the same pattern then fuses it.
func attention(n *call) []*value {
	q := byHead(n.in(0), n.int("q_num_heads", 0))
	k, v, past := byHead(n.in(1), n.int("kv_num_heads", 0)), byHead(n.in(2), n.int("kv_num_heads", 0)), 0
	if n.has(4) {
		k, v, past = expr.Concat(2, n.in(4), k), expr.Concat(2, n.in(5), v), n.in(4).Dim(2)
	}
	repeated := func(x *value) *value {
		times := q.Dim(1) / max(x.Dim(1), 1)
		return x.Unsqueeze(2).Expand([]int{times, 1, 1}).Reshape(x.Dim(0), q.Dim(1), x.Dim(2), x.Dim(3))
	}
	keys, zero, minusInf := k.Dim(2), q.Like(0), q.Like(math.Inf(-1))
	product := q.MatMul(repeated(k).Swap(2, 3)).Times(n.float("scale", 1/math.Sqrt(float64(q.Dim(3)))))
	capped := product
	if limit := n.float("softcap", 0); limit > 0 { // after the mask, it would give masked keys some weight
		capped = product.Div(q.Like(limit)).Tanh().Times(limit)
	}
	masked := capped
	if mask := n.optional(3); mask != nil {
		if mask.Type == expr.Bool {
			mask = mask.Where(zero, minusInf)
		}
		rest := append(append([]int{}, mask.Shape[:mask.Axis(-1)]...), keys-mask.Dim(-1))
		masked = masked.Add(expr.Concat(-1, mask, minusInf.Expand(rest)))
	}
	place := n.positions([]int{keys}, 0)
	if n.flag("is_causal") {
		masked = masked.Add(place.AtMost(n.positions([]int{q.Dim(2), 1}, 0).Plus(float64(past))).Where(zero, minusInf))
	}
	if n.has(6) {
		masked = masked.Add(place.Less(n.in(6).Reshape(q.Dim(0), 1, 1, 1)).Where(zero, minusInf))
	}
	weights := masked.Softmax(-1)
	stages := []*value{product, capped, masked, weights}
	return []*value{n.joinHeads(weights.MatMul(repeated(v))), k, v, stages[expr.Axis(n.int("qk_matmul_output_mode", 0), len(stages))]}
}

func rotaryEmbedding(n *call) *value {
	x, cos, sin := byHead(n.in(0), n.int("num_heads", 0)), n.in(1), n.in(2)
	if n.has(3) {
		cos, sin = cos.Gather(0, n.in(3), expr.NoPadding), sin.Gather(0, n.in(3), expr.NoPadding)
	}
	rotated := n.int("rotary_embedding_dim", 0)
	if rotated == 0 {
		rotated = x.Dim(3)
	}
	part, half := x.Slice(3, 0, rotated, 1), rotated/2
	table := func(t *value) *value {
		t = t.Slice(-1, 0, half, 1).Unsqueeze(1)
		return expr.Concat(-1, t, t)
	}
	// Interleaved pairs are sorted into halves, and back.
	regroup := func(v *value, rows, cols int) *value {
		if !n.flag("interleaved") {
			return v
		}
		return v.Reshape(v.Dim(0), v.Dim(1), v.Dim(2), rows, cols).Swap(3, 4).Reshape(v.Shape...)
	}
	part = regroup(part, half, 2)
	crossed := expr.Concat(3, part.Slice(3, half, half, 1).Times(-1), part.Slice(3, 0, half, 1))
	y := regroup(part.Mul(table(cos)).Add(crossed.Mul(table(sin))), 2, half)
	return n.joinHeads(expr.Concat(3, y, x.Slice(3, rotated, x.Dim(3)-rotated, 1)))
}
