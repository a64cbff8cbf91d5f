package models

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/onnx"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// Module is a user's model, from an ONNX file.
type Module struct {
	*onnx.Model
	name string
}

// usualContext is the length of a sample of tokens if neither the file nor the config has one.
const usualContext = 128

// NewModule takes in what [onnx.Open] or [onnx.Read] returned for a config's model.
func NewModule(cfg *config.Config, m *onnx.Model, err error) (*Module, error) {
	if err != nil {
		return nil, fault.Mark(fault.Input, err)
	}
	if err := m.Freeze(cfg.Model.Frozen...); err != nil {
		return nil, cfg.Explain(fault.Inputf("model.frozen: %w", err))
	}
	return &Module{m, filepath.Base(cfg.Model.File)}, nil
}

// OpenModule reads a file on this machine, and builds its graph once if that needs no data. It is nil for no path.
func OpenModule(cfg *config.Config, path string) (*Module, error) {
	if path == "" {
		return nil, nil
	}
	file, err := onnx.Open(path)
	m, err := NewModule(cfg, file, err)
	if err != nil || m.Input().Sample == nil || slices.Contains(m.Input().Sample, 0) {
		return m, err
	}
	scores, err := m.scores(m.Build, m.Input().Sample)
	if err == nil && slices.Max(append(scores, 1)) > 1 { // One output may be a value, which the data decides.
		_, err = m.scores(m.Logits, m.Input().Sample)
	}
	return m, err
}

// Fingerprint identifies the content of the files.
func (m *Module) Fingerprint() string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(m.Files())) {
		sum.Write(m.Files()[name])
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

// files starts a model's Files with a copy of the module, if there is one.
func (m *Module) files() map[string][]byte {
	files := map[string][]byte{}
	if m != nil {
		for name, content := range m.Files() {
			if name == filepath.Base(m.Path()) { // It may have been a link's target.
				name = m.name
			}
			files[path.Join(record.ModuleFolder, name)] = content
		}
	}
	return files
}

// scores returns the shape of the output for one sample.
func (m *Module) scores(build func(replica.Tensor) replica.Tensor, sample []int) ([]int, error) {
	g, batch := replica.NewGraph(), cmp.Or(m.Input().Batch, 2)
	shape := build(g.Input(featuresInput, m.Input().DType, append([]int{batch}, sample...)...)).Shape()
	if g.Err() != nil {
		return nil, g.Err()
	} else if len(shape) == 0 || shape[0] != batch {
		return nil, fault.Inputf("%s: for %d samples, the output has the shape %v; it must be scores or values for each sample, and not a loss", m.name, batch, shape)
	}
	return shape[1:], nil
}

// sample returns the shape in which the module takes data of the given shape, which is nil for a table.
func (m *Module) sample(given []int) ([]int, error) {
	want := slices.Clone(m.Input().Sample)
	if want == nil {
		return given, nil
	}
	aligned := append(slices.Repeat([]int{1}, max(len(want)-len(given), 0)), given...) // Grey images often lack their axis of channels.
	for i, extent := range want {
		if extent == 0 && len(aligned) == len(want) {
			want[i] = aligned[i]
		}
	}
	if given == nil && !slices.Contains(m.Input().Sample, 0) || data.SameLayout(given, want) {
		return want, nil
	}
	hint := ""
	if len(given) == 3 && slices.Equal(want, []int{given[2], given[0], given[1]}) {
		hint = "; put the channels first, with x.transpose(0, 3, 1, 2)"
	}
	return nil, fault.Inputf("%s takes samples of shape %v, and those of the data are %v%s", m.name, m.Input().Sample, given, hint)
}

// requirements describes the module to the reader of the data.
func (m *Module) requirements() *data.Module {
	if m == nil {
		return nil
	}
	return &data.Module{Integers: m.Input().DType == replica.Int32, Outputs: m.outputs, IndexRanges: func(given []int) []onnx.Range {
		if sample, err := m.sample(given); err == nil {
			return m.IndexRanges(sample)
		}
		return nil // Building the model reports it.
	}}
}

func (m *Module) outputs(given []int) (int, error) {
	sample, err := m.sample(given)
	if err != nil {
		return 0, err
	}
	scores, err := m.scores(m.Build, sample)
	if scores = slices.DeleteFunc(scores, func(extent int) bool { return extent == 1 }); len(scores) > 1 {
		err = fault.Inputf("%s gives scores of shape %v for each sample, and the data has one label for each; for a language model, set data.task to next_token", m.name, scores)
	}
	return append(scores, 1)[0], err
}

// describe says what the module needs of its data. One that scores each token of a row of integers is a language model.
func (m *Module) describe(cfg *config.Config, required *data.Requirements) error {
	in := m.Input()
	required.AsIs, required.Foreign, required.Context = true, false, 0
	required.Module = m.requirements()
	if task := cmp.Or(cfg.Data.Task, data.Auto); required.Module.Integers && len(in.Sample) == 1 && (task == data.Auto || task == data.NextToken) {
		context := cmp.Or(cfg.Model.Context, in.Sample[0], usualContext)
		if in.Sample[0] != 0 && context != in.Sample[0] {
			return cfg.Explain(fault.Inputf("model.context is %d, and %s was exported for %d tokens", context, m.name, in.Sample[0]))
		}
		scores, err := m.scores(m.Build, []int{context})
		if len(scores) == 2 && scores[0] == context {
			if data.IsBuiltin(cfg.Data.Train) {
				return fault.Inputf("%s is a language model, and needs text or tokens in data.train", m.name)
			}
			required.Context, required.Vocabulary = context, scores[1]
			return m.refuse(cfg, "is a language model", "data.label", "data.ignore", "data.categorical", "data.header")
		} else if err != nil && (in.Sample[0] != 0 || task == data.NextToken) {
			return err
		}
	}
	if cfg.Data.Task == data.NextToken {
		return cfg.Explain(fault.Inputf("data.task is next_token, which needs integers of [batch, time] in and scores of [batch, time, vocabulary] out, and %s is no such model", m.name))
	}
	return m.refuse(cfg, "is no language model", "model.context", "data.tokens")
}

func (m *Module) refuse(cfg *config.Config, because string, keys ...string) error {
	if i := slices.IndexFunc(keys, cfg.Given); i >= 0 {
		return cfg.Explain(fault.Inputf("%s does not apply, since %s %s", keys[i], m.name, because))
	}
	return nil
}

// model gives the module the loss that the schema calls for.
func (m *Module) model(schema data.Schema) Model {
	return Model{Module: m, Schema: schema, Notes: m.Notices(), Build: func(g *replica.Graph, batch int) Outputs {
		if schema.Context > 0 {
			logits := m.Logits(g.Input(tokensInput, replica.Int32, batch, schema.Context))
			return classify(logits, g.Input(labelsInput, replica.Int32, batch, schema.Context))
		}
		sample, err := m.sample(schema.Sample())
		if err != nil {
			return Outputs{Loss: g.Fail(err)}
		}
		x := g.Input(featuresInput, m.Input().DType, append([]int{batch}, sample...)...)
		if schema.Regression {
			y := m.Build(x).Reshape(batch, -1)
			return Outputs{Loss: y.SquaredError(g.Input(labelsInput, replica.Float32, batch, 1)), Scores: y}
		}
		y := m.Logits(x).Reshape(batch, -1)
		if y.Dim(1) == 1 { // Against a score of 0, a logit's cross entropy is the binary one.
			y = g.Zeros(replica.Float32, batch, 1).Concat(1, y)
		}
		if y.Dim(1) != len(schema.Classes) {
			g.Fail(fmt.Errorf("%s scores %d classes, and the schema.json of the weights has %d", m.name, y.Dim(1), len(schema.Classes)))
		}
		return classify(y, g.Input(labelsInput, replica.Int32, batch))
	}}
}

// Tensors returns what model.safetensors holds of a model's weights, after training on so many micro batches.
func (m Model) Tensors(weights []replica.Weight, microBatches int) (tensors []safetensors.Tensor) {
	if m.Module == nil {
		for _, w := range weights {
			tensors = append(tensors, safetensors.Float32(w.Name, w.Shape, w.Float32))
		}
		return tensors
	}
	for _, entry := range m.Module.StateDict(weights, microBatches) {
		t := safetensors.Float32(entry.Name, entry.Shape, entry.Float32)
		if entry.Int64 != nil {
			t.DType, t.Data = safetensors.I64, safetensors.Bytes(entry.Int64)
		}
		tensors = append(tensors, t)
	}
	return tensors
}
