package onnx

import (
	"slices"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
)

func layerRules() map[string]func(*call) *value {
	return map[string]func(*call) *value{
		"AveragePool": func(n *call) *value {
			return n.in(0).AveragePool(n.window(n.ints("kernel_shape")), n.flag("count_include_pad"))
		},
		"Conv": func(n *call) *value {
			weight := n.in(1)
			return n.in(0).Conv(weight, n.optional(2), n.window(weight.Shape[weight.Axis(2):]), n.int("group", 1))
		},
		"Einsum":                einsum,
		"Gemm":                  gemm,
		"GroupNormalization":    func(n *call) *value { return groupNorm(n, n.int("num_groups", 0)) },
		"InstanceNormalization": func(n *call) *value { return groupNorm(n, n.in(0).Dim(1)) },
		"MatMul":                binary((*value).MatMul),
		"MaxPool":               func(n *call) *value { return n.in(0).MaxPool(n.window(n.ints("kernel_shape"))) },
		"RMSNormalization":      func(n *call) *value { return n.normalize(false).Mul(n.in(1)) },
		"RotaryEmbedding":       rotaryEmbedding,
	}
}

func gemm(n *call) *value {
	a, b := n.in(0), n.in(1)
	if n.flag("transA") {
		a = a.Swap(0, 1)
	}
	if n.flag("transB") {
		b = b.Swap(0, 1)
	}
	y := a.MatMul(b).Times(n.float("alpha", 1))
	if n.has(2) {
		return y.Add(n.in(2).Times(n.float("beta", 1)))
	}
	return y
}

// window reads the geometry of a convolution or a pool.
func (n *call) window(size []int) replica.Sliding {
	x, axes := n.in(0), len(size)
	each := func(name string, count, fallback int) []int {
		values := n.ints(name)
		if values == nil {
			return slices.Repeat([]int{fallback}, count)
		}
		expr.Require(len(values) == count && slices.Min(values) >= fallback, "%s is %v, and must be %d numbers of at least %d", name, values, count, fallback)
		return values
	}
	pads := each("pads", 2*axes, 0)
	w := replica.Sliding{Size: size, Strides: each("strides", axes, 1), Dilations: each("dilations", axes, 1), Before: pads[:axes], After: pads[axes:]}
	mode := n.text("auto_pad", "NOTSET")
	w.Ceil = n.flag("ceil_mode") && mode == "NOTSET"
	for i := 0; i < axes && (mode == "SAME_UPPER" || mode == "SAME_LOWER"); i++ {
		extent := x.Dim(2 + i)
		total := max((extent-1)/w.Strides[i]*w.Strides[i]+(size[i]-1)*w.Dilations[i]+1-extent, 0)
		if w.Before[i], w.After[i] = total/2, total-total/2; mode == "SAME_LOWER" {
			w.Before[i], w.After[i] = w.After[i], w.Before[i]
		}
	}
	return w
}

// batchNorm leaves the choice of statistics to the graph: files come in evaluation mode, whatever they are meant for.
func batchNorm(n *call) []*value {
	norm := replica.BatchNorm{Epsilon: float32(n.float("epsilon", 1e-5)), Momentum: float32(1 - n.float("momentum", 0.9))}
	statistics := []*value{n.in(1), n.in(2), n.in(3), n.in(4)}
	for _, name := range n.Inputs[3:5] {
		v := n.operands[name].variable
		norm.Fixed = norm.Fixed || v == nil || v.role != statistic || v.frozen
	}
	return []*value{n.in(0).BatchNorm(norm, statistics...)}
}

// normalize works over all axes from the node's on.
func (n *call) normalize(centred bool) *value {
	x, epsilon := n.in(0), n.float("epsilon", 1e-5)
	if axis := x.Axis(n.int("axis", -1)); axis < x.Rank()-1 {
		return x.Flatten(axis).Norm(centred, epsilon).Reshape(x.Shape...)
	}
	return x.Norm(centred, epsilon)
}

func layerNorm(n *call) []*value {
	x, y := n.in(0), n.normalize(true).Mul(n.in(1))
	if n.has(2) {
		y = y.Add(n.in(2))
	}
	axes := expr.Count(x.Rank())[x.Axis(n.int("axis", -1)):]
	mean := x.Mean(axes...)
	deviations := x.Sub(mean)
	return []*value{y, mean, x.Like(1).Div(deviations.Mul(deviations).Mean(axes...).Plus(n.float("epsilon", 1e-5)).Sqrt())}
}

func groupNorm(n *call, groups int) *value {
	x := n.in(0)
	expr.Require(groups > 0 && x.Dim(1)%groups == 0, "%d groups do not divide the channels of %v", groups, x)
	// Before opset 21, a gain and a bias had an element for each group.
	perChannel := func(v *value) *value {
		each := x.Dim(1) / max(v.Len(), 1)
		return v.Reshape(v.Len(), 1).Expand([]int{each}).Reshape(append([]int{x.Dim(1)}, slices.Repeat([]int{1}, x.Rank()-2)...)...)
	}
	y := x.Reshape(x.Dim(0), groups, expr.Elements(x.Shape[1:])/groups).Norm(true, n.float("epsilon", 1e-5)).Reshape(x.Shape...)
	return y.Mul(perChannel(n.in(1))).Add(perChannel(n.in(2)))
}

// dropout acts in training unless the file says that it does not. The exporter leaves that input out in an attention.
func dropout(n *call) []*value {
	x, probability := n.in(0), n.float("ratio", 0.5)
	if n.has(1) {
		probability = n.number(1)
	}
	if n.has(2) && n.number(2) == 0 {
		probability = 0
	}
	y := x.Dropout(probability)
	return []*value{y, x.Not().Maximum(y.Cast(expr.Bool))}
}
