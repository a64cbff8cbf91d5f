package worker

import (
	"encoding/json"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/models"
)

// The inputs of the built-in models.
const (
	featuresInput = "features"
	tokensInput   = "tokens"
	labelsInput   = "labels"
)

// loadBuiltin reads the config's data. It returns the config's model, and the files that go beside its weights.
func loadBuiltin(cfg *config.Config, share data.Share) (Model, map[string][]byte, error) {
	if cfg.Model.Type == config.Recommender {
		return loadRecommender(cfg, share)
	}
	train, test, err := data.Load(cfg.Data.Spec, cfg.Model.Context, share)
	if err != nil {
		return Model{}, nil, err
	}
	files, err := companionFiles(cfg.Model, train.Schema())
	return builtin(cfg.Model, train.Schema(), train, test), files, err
}

// companionFiles returns what other programs need, beside the weights, to use a built-in model.
func companionFiles(m config.Model, schema data.Schema) (files map[string][]byte, err error) {
	files = map[string][]byte{}
	if files[schemaFile], err = json.Marshal(schema); err == nil && m.Type == config.GPT2 {
		files[transformersFile], err = models.TransformersConfig(m)
	}
	return files, err
}

// builtin returns the config's model, shaped for data of the given schema. Either set may be nil.
func builtin(m config.Model, schema data.Schema, train, test *data.Set) Model {
	model := Model{Build: func(g *replica.Graph, batch int) Outputs {
		if m.Type == config.GPT2 {
			logits := models.GPT2(m, g.Input(tokensInput, replica.Int32, batch, m.Context))
			return classify(logits, g.Input(labelsInput, replica.Int32, batch, m.Context))
		}
		y := models.MLP(m, g.Input(featuresInput, replica.Float32, batch, schema.Features), schema.Outputs())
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
