package models

import (
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/data"
)

// The graph's ends of the embedding tables: the pooled rows, and their gradient.
const (
	RowsInput  = "tables.rows"
	RowsOutput = "tables.gradient"
)

// Model is a program's worker.Model, which documents the fields, or a built-in model.
type Model struct {
	Build       func(g *replica.Graph, batch int) Outputs
	Train, Test Dataset
	Validation  Dataset
	Tables      []embedding.Table
	// Schema is zero for a program's model.
	Schema data.Schema
	// Module is nil unless the model is an ONNX file.
	Module *Module
	// Notes tell the user how the data was read.
	Notes []string
	// Files go into the run's folder, for the programs that use the weights.
	Files map[string][]byte
}

// Outputs is worker.Outputs.
type Outputs struct{ Loss, Scores, Labels, Rows replica.Tensor }

// Dataset is worker.Dataset.
type Dataset interface {
	Len() int
	Fill(batch replica.Arrays, samples []int) error
}

// Rows is worker.Rows.
func Rows(g *replica.Graph, batch int, tables []embedding.Table) replica.Tensor {
	return g.Input(RowsInput, replica.Float32, batch, embedding.Config{Tables: tables}.Width())
}
