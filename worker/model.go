package worker

import (
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/models"
)

// Model is what to train and what to train it on.
type Model struct {
	// Build adds the model to g, for a micro batch of the given size. It is called once for
	// training and once for evaluation, in which dropout does nothing, and must declare the
	// same inputs and weights both times. The first axis of each input is the batch.
	Build func(g *replica.Graph, batch int) Outputs
	// Train is required. Test may be nil.
	Train, Test Dataset
	// Config is the program's default config, as YAML. --config replaces it. It may be empty.
	Config string
	// Tables are optional embedding tables, which the config's embedding section then governs.
	// Build reads them through [Rows], and the data sets must be KeyedDatasets.
	Tables []embedding.Table
}

// Outputs are the tensors through which the trainer sees a model. The first axis of each is the batch.
type Outputs struct {
	// Loss holds each sample's loss, or several values for each. Training lowers their mean.
	Loss replica.Tensor
	// Scores and Labels are optional, and give the test accuracy: how often the largest
	// score on the last axis is that of the int32 label.
	// With one label for each sample, they give F1 and the AUC too. A single score is a logit for the label 1 against 0.
	Scores, Labels replica.Tensor
	// Rows is what [Rows] returned, if the model has Tables.
	Rows replica.Tensor
}

// Dataset is numbered samples. The trainer chooses which ones each replica sees.
//
// A Dataset may also have a method Fingerprint() string. Then instances whose data
// differ do not start, and a run does not resume on other data. Without it, only Len is compared.
type Dataset interface {
	Len() int
	// Fill writes the given samples, one after another, into the array that batch has for each
	// input of the graph, which starts as zeros. With prefetch, it may be called while the test set's
	// is running. For a run to be repeatable, what it writes must depend on the samples' numbers alone.
	Fill(batch replica.Arrays, samples []int) error
}

// KeyedDataset is a Dataset for a model with Tables.
type KeyedDataset interface {
	Dataset
	// Keys sets batch to the given samples' keys, and may reuse the memory that it holds.
	// What holds for Fill holds for it too. Fill leaves the input of [Rows] alone.
	Keys(batch *embedding.Batch, samples []int) error
}

// Rows declares the input that carries the pooled rows of a model's Tables, and returns it.
// Its shape is [batch, width], with the tables' columns side by side and in order.
// Build must call it once, and return it in [Outputs]. The trainer fills it, and trains the rows by its gradient.
func Rows(g *replica.Graph, batch int, tables []embedding.Table) replica.Tensor {
	return models.Rows(g, batch, tables)
}
