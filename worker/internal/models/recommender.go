package models

import (
	"io"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/data/keyed"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// loadRecommender is Load for the recommender.
func loadRecommender(cfg *config.Config, stored Stored, required data.Requirements, share data.Share) (Model, error) {
	if stored.Text != nil && cfg.Data.Generate == nil {
		var schema keyed.Schema
		if err := stored.parse(&schema); err != nil {
			return Model{}, err
		}
		required.Schema = &schema.Dense
	}
	train, test, err := keyedSets(cfg, required, share)
	if err != nil {
		return Model{}, err
	}
	model := recommender(cfg, train.Schema())
	model.Train = keyedData{train}
	sets := []keyed.Set{train}
	if test != nil {
		model.Test, sets = keyedData{test}, append(sets, test)
	}
	countKeys(model.Tables, sets)
	schema, err := marshal(train.Schema())
	model.Files = map[string][]byte{record.SchemaFile: schema}
	return model, err
}

// keyedSets reads or generates the columns that the config's tables look up.
func keyedSets(cfg *config.Config, required data.Requirements, share data.Share) (train, test keyed.Set, err error) {
	d := cfg.Data
	spec := keyed.Spec{Train: d.Train, Test: d.Test, Label: d.Label, Normalize: d.Normalize, Time: d.Time, Numeric: d.Numeric, Requirements: required}
	var generated []keyed.Generated
	for _, t := range cfg.Tables() {
		for _, column := range t.Columns {
			spec.Columns = append(spec.Columns, column)
			generated = append(generated, keyed.Generated{Name: column, KeysPerSample: max(t.KeysPerSample/len(t.Columns), 1), KeyRange: t.KeyRange})
		}
	}
	if d.Generate == nil {
		return keyed.Load(spec, share)
	}
	train, test = keyed.Generate(cfg.RandomSeed, d.Generate.Train, d.Generate.Test, generated)
	return train, test, nil
}

// countKeys gives each table that lacks one a KeysPerSample that covers the data.
func countKeys(tables []embedding.Table, sets []keyed.Set) {
	column := 0
	for i := range tables {
		total := 0
		for range tables[i].Columns {
			most := 1
			for _, set := range sets {
				most = max(most, set.MostKeys(column))
			}
			total, column = total+most, column+1
		}
		if tables[i].KeysPerSample == 0 {
			tables[i].KeysPerSample = total
		}
	}
}

// inferRecommender is LoadInference for the recommender.
func inferRecommender(cfg *config.Config, schema keyed.Schema, path string, share data.Share) (Inference, error) {
	set, err := keyed.LoadInference(path, schema, share)
	if err != nil {
		return Inference{}, err
	}
	model := recommender(cfg, schema)
	model.Test = keyedData{set}
	return Inference{model, set.Labelled(), set.EmptyLine(), func(w io.Writer) (Predictions, error) {
		return keyed.NewPredictions(w, schema), nil
	}}, nil
}

// recommender returns an MLP from the pooled rows and the numeric columns to one logit.
func recommender(cfg *config.Config, schema keyed.Schema) Model {
	tables := cfg.Tables()
	return Model{Tables: tables, Schema: schema.Dense, Build: func(g *replica.Graph, batch int) Outputs {
		rows := Rows(g, batch, tables)
		x := rows
		if n := schema.Dense.Features; n > 0 {
			x = x.Concat(1, g.Input(featuresInput, replica.Float32, batch, n))
		}
		logit, labels := mlp(cfg.Model, x, 1), g.Input(labelsInput, replica.Float32, batch, 1)
		return Outputs{Loss: logit.BinaryCrossEntropy(labels), Scores: logit, Labels: labels.Cast(replica.Int32).Reshape(batch), Rows: rows}
	}}
}

// keyedData feeds the recommender.
type keyedData struct{ keyed.Set }

func (d keyedData) Fill(batch replica.Arrays, samples []int) error {
	if numeric, ok := batch[featuresInput]; ok {
		d.Numeric(numeric.Float32, samples)
	}
	if d.Labelled() {
		d.Labels(batch[labelsInput].Float32, samples)
	}
	return nil
}

func (d keyedData) Keys(batch *embedding.Batch, samples []int) error {
	d.Set.Keys(batch, samples)
	return nil
}
