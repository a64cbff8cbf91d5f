package models

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"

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

// Load reads the config's data, and returns the config's model.
func Load(cfg *config.Config, share data.Share) (Model, error) {
	if cfg.Model.Type == config.Recommender {
		return loadRecommender(cfg, share)
	}
	train, test, err := data.Load(cfg.Data.Spec, cfg.Model.Context, share)
	if err != nil {
		return Model{}, err
	}
	model := builtin(cfg.Model, train.Schema(), train, test)
	model.Files = map[string][]byte{}
	if model.Files[record.SchemaFile], err = json.Marshal(train.Schema()); err == nil && cfg.Model.Type == config.GPT2 {
		model.Files[record.TransformersFile], err = TransformersConfig(cfg.Model)
	}
	return model, err
}

// Inference is a model whose Test is the data to predict.
type Inference struct {
	Model
	Labelled  bool
	EmptyLine int // of the first empty row, or 0
	Write     func(w io.Writer, predictions []float32) error
}

// LoadInference reads the file at path as the text of a run's schema.json describes it.
func LoadInference(cfg *config.Config, from string, schemaText []byte, path string, share data.Share) (Inference, error) {
	var schema data.Schema
	var keys keyed.Schema
	var into any = &schema
	if cfg.Model.Type == config.Recommender {
		into = &keys
	}
	if err := json.Unmarshal(schemaText, into); err != nil {
		return Inference{}, fault.Inputf("%s: %w", filepath.Join(from, record.SchemaFile), err)
	}
	if cfg.Model.Type == config.Recommender {
		return inferRecommender(cfg, keys, path, share)
	}
	set, err := data.LoadInference(path, schema, share)
	if err != nil {
		return Inference{}, err
	}
	write := func(w io.Writer, predictions []float32) error { return data.WritePredictions(w, schema, predictions) }
	return Inference{builtin(cfg.Model, schema, nil, set), set.Labelled(), set.EmptyLine(), write}, nil
}

// builtin returns the config's model, shaped for data of the given schema. Either set may be nil.
func builtin(m config.Model, schema data.Schema, train, test *data.Set) Model {
	model := Model{Build: func(g *replica.Graph, batch int) Outputs {
		if m.Type == config.GPT2 {
			logits := GPT2(m, g.Input(tokensInput, replica.Int32, batch, m.Context))
			return classify(logits, g.Input(labelsInput, replica.Int32, batch, m.Context))
		}
		y := MLP(m, g.Input(featuresInput, replica.Float32, batch, schema.Features), schema.Outputs())
		if schema.Regression {
			return Outputs{Loss: y.SquaredError(g.Input(labelsInput, replica.Float32, batch, 1)), Scores: y}
		}
		return classify(y, g.Input(labelsInput, replica.Int32, batch))
	}}
	if train != nil {
		model.Train = fileData{train}
	}
	if test != nil {
		model.Test = fileData{test}
	}
	return model
}

func classify(logits, labels replica.Tensor) Outputs {
	return Outputs{Loss: logits.CrossEntropy(labels), Scores: logits, Labels: labels}
}

// fileData feeds a decoded file to the built-in models.
type fileData struct{ *data.Set }

func (d fileData) Fill(batch replica.Arrays, samples []int) error {
	labels := batch[labelsInput]
	if tokens, isText := batch[tokensInput]; isText {
		d.Tokens(tokens.Int32, labels.Int32, samples)
		return nil
	}
	d.Features(batch[featuresInput].Float32, samples)
	switch {
	case !d.Labelled(): // The labels stay 0, and the loss is not used.
	case labels.Int32 != nil:
		d.Classes(labels.Int32, samples)
	default:
		d.Targets(labels.Float32, samples)
	}
	return nil
}

// MLP maps x, of shape [batch, features], to [batch, outputs] through m's hidden layers.
func MLP(m config.Model, x replica.Tensor, outputs int) replica.Tensor {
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
