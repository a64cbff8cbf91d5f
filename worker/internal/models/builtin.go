package models

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/polaunch/polaunch/internal/cast"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/data/keyed"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// The inputs of the built-in models.
const (
	featuresInput = "features"
	tokensInput   = "tokens"
	labelsInput   = "labels"
)

// Stored is the schema.json of the weights that a job starts from. The zero value is none.
type Stored struct {
	Path    string
	Text    []byte
	Resumed bool // it is this run's own
	// Hidden has the widths of an mlp's layers, if the weights are those of model.init.
	Hidden []int
}

func (s Stored) parse(schema any) error {
	if err := json.Unmarshal(s.Text, schema); err != nil {
		return fault.Inputf("%s: %w", s.Path, err)
	}
	return nil
}

// Schema returns the schema of any model but the recommender.
func (s Stored) Schema(cfg *config.Config) (schema data.Schema, err error) {
	if err = s.parse(&schema); err == nil && (schema.Module != (cfg.Model.Type == config.ONNX) || !schema.Module && (schema.Context > 0) != (cfg.Model.Type == config.GPT2)) {
		err = fault.Inputf("%s is not that of a model of type %s", s.Path, cfg.Model.Type)
	}
	return schema, err
}

// Load reads the config's data, completes the config from it, and returns the config's model. module is nil for a built-in one.
func Load(cfg *config.Config, module *Module, stored Stored, share data.Share) (Model, error) {
	required := data.Requirements{
		Resumed: stored.Resumed, Foreign: cfg.Model.Init != "" && stored.Text == nil,
		Context: cfg.Model.Context, Vocabulary: cfg.Model.Vocabulary,
	}
	if cfg.Model.Type == config.Recommender {
		return loadRecommender(cfg, stored, required, share)
	}
	if module != nil {
		if err := module.describe(cfg, &required); err != nil {
			return Model{}, err
		}
	}
	if stored.Text != nil {
		schema, err := stored.Schema(cfg)
		if err != nil {
			return Model{}, err
		}
		required.Schema = &schema
	}
	sets, err := data.Load(cfg.Data.Spec, required, share)
	if err != nil {
		return Model{}, err
	}
	schema := sets.Train.Schema()
	cfg.FitSchema(schema, sets.Train.Len())
	if stored.Hidden != nil && cfg.Model.Type == config.MLP && !cfg.Given("model.hidden") {
		cfg.Model.Hidden = stored.Hidden
	}
	model := Builtin(&cfg.Model, schema)
	if module != nil {
		model = module.model(schema)
	} else if required.Foreign && schema.Context == 0 {
		model.Notes = []string{"model.init has no schema.json beside it, so its weights are taken to expect this file's columns in order, and an unscaled label"}
	}
	model.Train, model.Validation, model.Test = model.dataset(sets.Train), model.dataset(sets.Validation), model.dataset(sets.Test)
	if held, _ := data.ValidationShare(cfg.Data.Validation); held > 0 {
		train, validation, err := sets.Train.Split(held, cfg.RandomSeed, share)
		if err != nil {
			return Model{}, cfg.Explain(err)
		}
		model.Train, model.Validation = FileData{train}, FileData{validation}
	}
	model.Files = module.files()
	if model.Files[record.SchemaFile], err = marshal(schema); err == nil && cfg.Model.Type == config.GPT2 {
		model.Files[record.TransformersFile], err = transformersConfig(cfg.Model, schema.Vocabulary)
	}
	return model, err
}

func marshal(value any) ([]byte, error) {
	text, err := json.MarshalIndent(value, "", "  ")
	return append(text, '\n'), err
}

// dataset takes in a set, which may be nil, and its notes.
func (m *Model) dataset(set *data.Set) Dataset {
	if set == nil {
		return nil
	}
	m.Notes = append(m.Notes, set.Notes()...)
	return FileData{set}
}

// Inference is a model whose Test is the data to predict.
type Inference struct {
	Model
	Labelled  bool
	EmptyLine int // of the first empty row, or 0
	// Start begins predictions.csv.
	Start func(w io.Writer) (Predictions, error)
}

// Predictions takes each sample's outputs, in order.
type Predictions interface {
	Write(outputs []float32) error
	Close() error
}

// LoadInference reads the file at path as a run's schema describes it.
func LoadInference(cfg *config.Config, module *Module, stored Stored, path string, share data.Share) (Inference, error) {
	if cfg.Model.Type == config.Recommender {
		var schema keyed.Schema
		if err := stored.parse(&schema); err != nil {
			return Inference{}, err
		}
		return inferRecommender(cfg, schema, path, share)
	}
	schema, err := stored.Schema(cfg)
	if err != nil {
		return Inference{}, err
	}
	set, err := data.LoadInference(path, nil, cfg.Data.Spec, schema, module.requirements(), share)
	if err != nil {
		return Inference{}, err
	}
	model := Builtin(&cfg.Model, schema)
	if module != nil {
		model = module.model(schema)
		model.Notes = nil
	}
	model.Test = model.dataset(set)
	return Inference{model, set.Labelled(), set.EmptyLine(), func(w io.Writer) (Predictions, error) { return set.NewPredictions(w) }}, nil
}

// Builtin returns the config's model, shaped for data of the given schema. It reads m when it builds, by when the config is complete.
func Builtin(m *config.Model, schema data.Schema) Model {
	return Model{Schema: schema, Build: func(g *replica.Graph, batch int) Outputs {
		if m.Type == config.GPT2 {
			logits := gpt2(*m, schema.Vocabulary, g.Input(tokensInput, replica.Int32, batch, m.Context))
			return classify(logits, g.Input(labelsInput, replica.Int32, batch, m.Context))
		}
		y := mlp(*m, g.Input(featuresInput, replica.Float32, batch, schema.Features), schema.Outputs())
		if schema.Regression {
			return Outputs{Loss: y.SquaredError(g.Input(labelsInput, replica.Float32, batch, 1)), Scores: y}
		}
		return classify(y, g.Input(labelsInput, replica.Int32, batch))
	}}
}

func classify(logits, labels replica.Tensor) Outputs {
	return Outputs{Loss: logits.CrossEntropy(labels), Scores: logits, Labels: labels}
}

// FileData feeds a decoded file to the built-in models.
type FileData struct{ *data.Set }

func (d FileData) Fill(batch replica.Arrays, samples []int) error {
	labels := batch[labelsInput]
	if tokens, isText := batch[tokensInput]; isText {
		d.Tokens(tokens.Int32, labels.Int32, samples)
		return nil
	}
	features := batch[featuresInput].Float32
	integers := batch[featuresInput].Int32
	if integers != nil {
		features = cast.Slice[float32](integers)
	}
	d.Features(features, samples)
	for i := range integers {
		integers[i] = int32(features[i])
	}
	if d.Labelled() { // Otherwise the labels stay 0, and the loss is not used.
		d.Labels(labels.Int32, labels.Float32, samples)
	}
	return nil
}

// mlp maps x, of shape [batch, features], to [batch, outputs] through m's hidden layers.
func mlp(m config.Model, x replica.Tensor, outputs int) replica.Tensor {
	linear := func(i, width int) replica.Tensor {
		name := fmt.Sprint("layers.", i)
		x.Graph().Layer(name)
		return x.Linear(name, width)
	}
	for i, width := range m.Hidden {
		x = linear(i, width).ReLU().Dropout(float32(m.Dropout))
	}
	return linear(len(m.Hidden), outputs)
}
