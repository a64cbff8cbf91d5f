package worker

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/trained"
)

// Predictor is the model of a finished mlp run, in this process. It gives what polaunch infer
// gives, and needs no launcher. Its methods are safe for concurrent use, and take turns.
type Predictor struct {
	mu    sync.Mutex
	model *trained.MLP
}

// Prediction is the model's answer for one row.
type Prediction struct {
	// Class is the likeliest of [Predictor.Classes], and Probabilities are in their order.
	Class         string
	Probabilities []float64
	// Value is the answer of a regression, in the label's own units.
	Value float64
}

// Load opens the run in a folder. It needs only model.safetensors, config.yaml and schema.json. Close the result.
func Load(ctx context.Context, dir string) (*Predictor, error) {
	model, err := trained.LoadMLP(ctx, dir)
	if err != nil {
		return nil, err
	}
	return &Predictor{model: model}, nil
}

// Classes returns the labels that the model chooses among, or nil for a regression.
func (p *Predictor) Classes() []string { return slices.Clone(p.model.Schema().Classes) }

// Predict answers for each row. A row maps a column's name to its cell, spelled as in a file;
// "" is a missing value. If the training file had no header, the names are 1, 2, ...
func (p *Predictor) Predict(ctx context.Context, rows ...map[string]string) ([]Prediction, error) {
	return p.collect(func(use func([]float32)) error { return p.model.Rows(ctx, rows, use) })
}

// PredictFile answers for each sample of a file, in any format that polaunch infer reads.
func (p *Predictor) PredictFile(ctx context.Context, path string) ([]Prediction, error) {
	return p.collect(func(use func([]float32)) error { return p.model.File(ctx, path, use) })
}

func (p *Predictor) collect(run func(use func(outputs []float32)) error) (all []Prediction, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	schema := p.model.Schema()
	if err := run(func(outputs []float32) {
		if schema.Regression {
			all = append(all, Prediction{Value: schema.Scale.Undo(outputs[0])})
		} else {
			all = append(all, Prediction{Class: schema.Classes[slices.Index(outputs, slices.Max(outputs))], Probabilities: data.Softmax(nil, outputs)})
		}
	}); err != nil {
		return nil, err
	}
	return all, nil
}

// Close frees the model.
func (p *Predictor) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.model.Close()
}

// Generation is a command line of polaunch generate.
type Generation struct {
	// From is the folder of a finished gpt2 run. Prompt is text, or for a model of token ids, ids with spaces between them.
	From, Prompt string
	Tokens       int     // to add
	Temperature  float64 // 0 always takes the likeliest token
	Seed         uint64
}

// Generate writes the prompt and its continuation on w, a token at a time.
func Generate(ctx context.Context, w io.Writer, g Generation) error {
	return trained.Generate(ctx, w, trained.Generation(g))
}
