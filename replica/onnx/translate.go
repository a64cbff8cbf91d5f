package onnx

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
	"github.com/polaunch/polaunch/replica/onnx/internal/format"
)

type value = expr.Value

// A rule writes an operator in terms of package expr, and returns its results.
type rule func(n *call) []*value

// single makes a rule for an operator with one result.
func single(f func(n *call) *value) rule { return func(n *call) []*value { return []*value{f(n)} } }

func rules() map[string]rule {
	all := map[string]rule{}
	for _, table := range []map[string]func(*call) *value{
		functionRules(), arithmeticRules(), constantRules(), shapeRules(), indexRules(), reductionRules(), layerRules(), sequenceRules(),
	} {
		for op, f := range table {
			all[op] = single(f)
		}
	}
	maps.Copy(all, map[string]rule{
		"Attention": attention, "BatchNormalization": batchNorm, "Dropout": dropout, "If": branch,
		"LayerNormalization": layerNorm, "Loop": loop, "Split": split,
	})
	return all
}

// Operators lists the ONNX operators that a model may use.
func Operators() []string { return slices.Sorted(maps.Keys(rules())) }

// translator is one use of a model's graph.
type translator struct {
	*Model
	b        *expr.Builder
	rules    map[string]rule
	values   map[string]*value
	declared map[*variable]*value
	nodes    int // so far, with loops unrolled
}

func (m *Model) newTranslator() *translator {
	b := &expr.Builder{At: expr.Place{Location: filepath.Base(m.path)}}
	return &translator{m, b, rules(), map[string]*value{}, map[*variable]*value{}, 0}
}

func (t *translator) graph(g *format.Graph) (outputs []*value) {
	t.nodes += max(len(g.Nodes), 1)
	expr.Require(t.nodes <= maxNodes, "with its loops unrolled, the graph has more than %d nodes", maxNodes)
	for _, node := range g.Nodes {
		t.b.At.Location = filepath.Base(t.path) + ": " + describe(node)
		n := &call{Node: node, translator: t}
		t.markLayer(n)
		results := t.rules[node.Op](n)
		for i, name := range node.Outputs {
			if i < len(results) {
				t.values[name] = results[i]
			}
		}
	}
	for _, out := range g.Outputs {
		outputs = append(outputs, t.value(out.Name))
	}
	return outputs
}

// markLayer starts a layer where the data meets a weight of another block of the module.
func (t *translator) markLayer(n *call) {
	varies, weight := false, ""
	for _, name := range n.Inputs {
		if v := t.values[name]; v != nil {
			varies, weight = varies || v.Varies, cmp.Or(weight, v.Weight)
		} else if o := t.operands[name]; o.variable != nil && o.role != constant {
			weight = cmp.Or(weight, o.Name)
		}
	}
	if varies && weight != "" {
		t.b.At.Layer = layerOf(cmp.Or(moduleOf(n.Node), weight[:max(strings.LastIndex(weight, "."), 0)], weight))
	}
}

func (t *translator) value(name string) *value {
	if v := t.values[name]; v != nil {
		return v
	}
	o, ok := t.operands[name]
	expr.Require(ok, "needs the tensor %.100q, which nothing writes, or which is a result that is not supported", name)
	v := t.declared[o.variable]
	switch {
	case v != nil:
	case o.role == constant:
		v = t.constant(o.Tensor)
	default:
		v = t.b.Weight(o.Name, o.Shape, o.Floats(), o.role == parameter && !o.frozen)
	}
	if t.declared[o.variable] = v; o.transposed {
		v = v.Swap(0, 1)
	} else if o.repeats > 0 {
		v = v.Expand(append([]int{o.repeats}, v.Shape[1:]...))
	}
	t.values[name] = v
	return v
}

func (t *translator) constant(tensor *format.Tensor) *value {
	return t.b.Constant(typeOf(tensor.Type), tensor.Shape, tensor.At)
}

func typeOf(t format.DataType) expr.Type {
	expr.Require(t.Size() > 0, "ONNX's data type %d is not supported", t)
	switch {
	case t.IsFloat():
		return expr.Float
	case t == format.Bool:
		return expr.Bool
	}
	return expr.Int
}

// call is a node that is being translated.
type call struct {
	*format.Node
	*translator
}

func (n *call) has(i int) bool { return i < len(n.Inputs) && n.Inputs[i] != "" }

func (n *call) in(i int) *value {
	expr.Require(n.has(i), "lacks input %d", i)
	return n.value(n.Inputs[i])
}

// optional returns nil for an input that is left out.
func (n *call) optional(i int) *value {
	if !n.has(i) {
		return nil
	}
	return n.in(i)
}

func (n *call) all() []*value {
	inputs := make([]*value, max(len(n.Inputs), 1))
	for i := range inputs {
		inputs[i] = n.in(i)
	}
	return inputs
}

// number reads an input that must be one constant number.
func (n *call) number(i int) float64 {
	numbers := n.in(i).Numbers()
	expr.Require(len(numbers) == 1, "input %d must be one number, not %v", i, n.in(i))
	return numbers[0]
}

// attribute is empty if the node lacks it.
func (n *call) attribute(name string) *format.Attribute {
	if a := n.Attributes[name]; a != nil {
		return a
	}
	return &format.Attribute{}
}

func (n *call) text(name, fallback string) string { return cmp.Or(n.attribute(name).Text, fallback) }

func (n *call) float(name string, fallback float64) float64 {
	if floats := n.attribute(name).Floats; len(floats) > 0 {
		return float64(floats[0])
	}
	return fallback
}

func (n *call) int(name string, fallback int) int { return append(n.ints(name), fallback)[0] }

func (n *call) flag(name string) bool { return n.int(name, 0) != 0 }

func (n *call) ints(name string) (ints []int) {
	for _, x := range n.attribute(name).Ints {
		ints = append(ints, int(max(min(x, 1<<60), -1<<60)))
	}
	return ints
}

// list reads integers that older opsets give as an attribute, and newer ones as input i. It is nil if there are neither.
func (n *call) list(i int, name string) []int {
	if n.has(i) {
		return n.in(i).Ints()
	}
	return n.ints(name)
}
