package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/suggest"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
	"github.com/polaunch/polaunch/replica/onnx/internal/format"
)

// Model is a checked file. It can be built into any number of graphs.
type Model struct {
	path   string
	files  map[string][]byte
	file   *format.Model
	inputs []*format.ValueInfo

	variables []*variable
	named     map[string]*variable // by their names in the state_dict
	operands  map[string]operand   // by their names in the graph
	lost      []string             // parameters of the module that the file has under no name of theirs
}

// Input describes the model's input.
type Input struct {
	Name  string
	DType replica.DType // Float32 or Int32
	// Batch is the size that the file was exported for, or 0 if it is dynamic.
	Batch int
	// Sample is the shape after the batch axis. An extent that the file leaves open is 0,
	// and Sample is nil if the file does not even give the number of axes.
	Sample []int
}

// Input returns what the file says of its input.
func (m *Model) Input() Input {
	info := m.inputs[0]
	in := Input{Name: info.Name, DType: replica.Int32, Batch: m.fixedBatch()}
	if info.Type.IsFloat() {
		in.DType = replica.Float32
	}
	if info.Shape != nil {
		in.Sample = []int{}
		for _, extent := range info.Shape[1:] {
			in.Sample = append(in.Sample, int(max(extent, 0)))
		}
	}
	return in
}

// fixedBatch is the batch size that the file was exported for, or 0 if it takes any.
func (m *Model) fixedBatch() int {
	if len(m.inputs) == 0 || len(m.inputs[0].Shape) == 0 {
		return 0
	}
	return int(max(m.inputs[0].Shape[0], 0))
}

// Freeze keeps from training the weights that have a name that matches a shell pattern, such as "layer1.*".
// A batch norm whose running statistics are frozen uses them in training too. A pattern that matches nothing is an error.
func (m *Model) Freeze(patterns ...string) error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(m.named)), func(name string) bool { return !m.named[name].saved && m.named[name].role == constant })
	plain := strings.NewReplacer("/", "\x00").Replace // so that * matches a slash too
	for _, pattern := range patterns {
		found := false
		for _, name := range names {
			matches, err := path.Match(plain(pattern), plain(name))
			if err != nil {
				return fmt.Errorf("%q: %w", pattern, err)
			}
			if matches {
				found, m.named[name].frozen = true, true
			}
		}
		if !found {
			return fmt.Errorf("%q matches no tensor of %s%s", pattern, m.path, hint(pattern, names))
		}
	}
	return nil
}

func hint(pattern string, names []string) string {
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, pattern+".") }) {
		return fmt.Sprintf("; did you mean %s.*?", pattern)
	}
	return suggest.Hint(pattern, names)
}

// Notices says where the file is not the module that it was exported from.
func (m *Model) Notices() []string {
	if len(m.lost) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s: the exporter has folded or dropped %d of the module's parameters, such as %s. The model trains as the file has it, "+
		"and load_state_dict will miss them; polaunch.export keeps them all", m.path, len(m.lost), printable(m.lost[0]))}
}

// Build adds the forward pass of x to x's graph, with the file's weights, and returns the file's first output.
// x's first axis is the batch, and may have any size, also if the file was exported for one size.
// As with any op, a mistake becomes the graph's [replica.Graph.Err].
func (m *Model) Build(x replica.Tensor) replica.Tensor {
	return m.build(x, func(_ *expr.Builder, _, output *value) *value { return output })
}

// Logits is [Model.Build] for a cross entropy. It leaves out a last softmax over the classes, a last sigmoid of one score,
// and their logarithms. An output that is made from probabilities in any other way is an error.
func (m *Model) Logits(x replica.Tensor) replica.Tensor {
	return m.build(x, func(_ *expr.Builder, _, output *value) *value { return output.Logits() })
}

// Range holds the indexes from Low up to, but without, High.
type Range = expr.Range

// IndexRanges returns for each element of a sample of the given shape the rows of the embeddings that it indexes.
// It is nil if the model has none that takes the input as it stands.
func (m *Model) IndexRanges(sample []int) (ranges []Range) {
	m.build(replica.NewGraph().Input("x", m.Input().DType, append([]int{2}, sample...)...), func(b *expr.Builder, input, output *value) *value {
		ranges = b.IndexRanges(input, output)
		return input
	})
	return ranges
}

// build emits what choose makes of the file's first output.
func (m *Model) build(x replica.Tensor, choose func(b *expr.Builder, input, output *value) *value) replica.Tensor {
	g, in, shape := x.Graph(), m.Input(), x.Shape()
	fits := func(want, got int) bool { return want == 0 || want == got }
	if g.Err() != nil || x.DType() != in.DType || len(shape) == 0 || in.Sample != nil && !slices.EqualFunc(in.Sample, shape[1:], fits) {
		return g.Fail(fmt.Errorf("%s takes samples of %s%v, where 0 is any size, and is given %v", m.path, in.DType, in.Sample, x))
	}
	t := m.newTranslator()
	var outputs []replica.Tensor
	if err := expr.Catch(func() {
		input := t.b.Input(x, typeOf(m.inputs[0].Type), cmp.Or(m.fixedBatch(), shape[0]))
		t.values[in.Name] = input
		outputs = t.b.Emit(g, choose(t.b, input, t.graph(m.file.Graph)[0]))
	}); err != nil || g.Err() != nil {
		return g.Fail(fmt.Errorf("%s: %w", t.b.At.Location, err))
	}
	return outputs[0]
}

// Tensor is an entry of a state_dict. One of Float32 and Int64 is set.
type Tensor struct {
	Name    string
	Shape   []int
	Float32 []float32
	Int64   []int64
}

// counterName ends the name of the buffer in which a batch norm counts its micro batches.
const counterName = "num_batches_tracked"

// StateDict completes an executable's weights, after training on so many micro batches, to all that PyTorch's load_state_dict
// wants. It adds the other names of tied weights, and what training leaves as the file has it.
func (m *Model) StateDict(weights []replica.Weight, microBatches int) []Tensor {
	current := map[string][]float32{}
	for _, w := range weights {
		current[w.Name] = w.Float32
	}
	var state []Tensor
	for _, v := range m.variables {
		if !v.saved {
			continue
		}
		t := Tensor{Shape: v.Shape, Float32: current[v.Name]}
		if t.Float32 == nil && v.Type.IsFloat() {
			t.Float32 = v.Floats()
		}
		for i := 0; !v.Type.IsFloat() && i < v.Len(); i++ {
			t.Int64 = append(t.Int64, int64(v.At(i)))
		}
		if module, ok := strings.CutSuffix(v.Name, counterName); ok && len(t.Int64) == 1 && current[module+"running_mean"] != nil && !m.named[module+"running_mean"].frozen {
			t.Int64[0] += int64(microBatches)
		}
		for _, t.Name = range append([]string{v.Name}, v.aliases...) {
			state = append(state, t)
		}
	}
	return state
}

// WeightName returns the name that the graph has for an entry of the state_dict, which differs for a tied weight.
// It is false for a name that the model does not know.
func (m *Model) WeightName(entry string) (string, bool) {
	if v := m.named[entry]; v != nil {
		return v.Name, true
	}
	return entry, strings.HasSuffix(entry, counterName)
}
