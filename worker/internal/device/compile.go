// Package device compiles a model's graphs, and holds their inputs and weights. It knows nothing of a job.
package device

import (
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/sparse"
)

// The outputs that the trainer adds to a model's graph.
const (
	LossOutput   = "loss"
	ScoresOutput = "evaluation.scores"
	LabelsOutput = "evaluation.labels"
)

// Device is a compiled model, and once attached, this instance's replicas of it.
type Device struct {
	*replica.Executable
	Classifies bool // its outputs give an accuracy
	// Outputs is the number of a sample's scores, if they stand for one label or for none, and otherwise 0.
	Outputs int
	module  *models.Module
}

// CompileTraining compiles the graph that takes steps.
func CompileTraining(cfg *config.Config, model models.Model) (Device, error) {
	if err := checkTables(cfg, model); err != nil {
		return Device{}, err
	}
	g, out, err := build(model, cfg.MicroBatch)
	if err != nil {
		return Device{}, err
	}
	o := cfg.Options
	if len(model.Tables) > 0 {
		o.BatchesPerStep, o.OutputEvery = 1, min(o.OutputEvery, 1) // The rows are looked up between steps.
		g.OutputGradient(models.RowsOutput, out.Rows)
		g.Reserve(TablesConfig(cfg, model, config.Training).DeviceBytes(cfg.ReplicationFactor))
	}
	g.Minimize(out.Loss.Mean(), cfg.Optimizer)
	if KeepsOutputs(cfg) {
		g.Output(LossOutput, out.Loss)
	}
	return compile(cfg, model, g, o)
}

// KeepsOutputs reports whether the config asks for outputs.safetensors.
func KeepsOutputs(cfg *config.Config) bool { return len(cfg.Outputs) > 0 || cfg.OutputMode != "" }

// CompileForward compiles the graph that scores up to so many samples, and returns the micro batches in a call of it.
func CompileForward(cfg *config.Config, model models.Model, mode config.Mode, samples int) (d Device, microBatches int, err error) {
	g, out, err := build(model, cfg.MicroBatch)
	if err != nil {
		return d, 0, err
	}
	g.Reserve(TablesConfig(cfg, model, mode).DeviceBytes(cfg.ReplicationFactor))
	g.Output(LossOutput, out.Loss)
	var unset replica.Tensor
	if out.Scores != unset {
		g.Output(ScoresOutput, out.Scores)
	}
	if out.Labels != unset {
		g.Output(LabelsOutput, out.Labels)
	}

	o := cfg.Options
	o.Outputs, o.OutputMode, o.OutputEvery, o.GradientAccumulation = nil, "all", 0, 1
	o.StochasticRounding = false // It would make a score depend on where the sample fell in a batch.
	// A call is padded to its full length, so take no more than the data fills, or a pipeline needs.
	filled := (samples-1)/(cfg.MicroBatch*cfg.ReplicationFactor) + 1
	o.BatchesPerStep = max(min(o.BatchesPerStep, filled), cfg.Stages())
	if mode == config.Training {
		o.Dump = replica.Dump{} // Its files are those of the training steps.
	}
	d, err = compile(cfg, model, g, o)
	d.Classifies = out.Labels != unset
	if out.Scores != unset && (!d.Classifies || Elements(out.Labels.Shape()) == cfg.MicroBatch) {
		d.Outputs = Elements(out.Scores.Shape()) / cfg.MicroBatch
	}
	return d, o.BatchesPerStep, err
}

// build runs a model's Build, and holds the result to what worker.Outputs describes.
func build(model models.Model, batch int) (*replica.Graph, models.Outputs, error) {
	g := replica.NewGraph()
	out := model.Build(g, batch)
	if err := g.Err(); err != nil {
		return nil, out, err
	}
	var unset replica.Tensor
	switch {
	case out.Loss == unset || !batched(out.Loss.Shape(), batch):
		return nil, out, fault.Inputf("the model's Loss must have a value for each of the %d samples on its first axis; do not take its mean", batch)
	case out.Scores != unset && !batched(out.Scores.Shape(), batch):
		return nil, out, fault.Inputf("the model's Scores have shape %v; the first axis must be the batch, %d", out.Scores.Shape(), batch)
	case (out.Rows != unset) != (len(model.Tables) > 0):
		return nil, out, fault.Inputf("a model has Tables if, and only if, its Build returns Rows from worker.Rows")
	case out.Labels == unset:
	case out.Scores == unset || out.Labels.DType() != replica.Int32 ||
		!slices.Equal(out.Labels.Shape(), out.Scores.Shape()[:len(out.Scores.Shape())-1]):
		return nil, out, fault.Inputf("the model's Labels must be int32, and need Scores with the same shape and one more axis")
	}
	return g, out, nil
}

func batched(shape []int, batch int) bool { return len(shape) > 0 && shape[0] == batch }

func compile(cfg *config.Config, model models.Model, g *replica.Graph, o replica.Options) (Device, error) {
	exe, err := replica.Compile(g, o)
	if err != nil {
		return Device{}, cfg.Explain(err)
	}
	for name, spec := range exe.Inputs() {
		if !batched(spec.Shape, cfg.MicroBatch) {
			return Device{}, fault.Inputf("input %s has shape %v; the first axis must be the batch, %d", name, spec.Shape, cfg.MicroBatch)
		}
	}
	for _, w := range exe.LocalWeights(0) {
		if w.Groups > 1 {
			return Device{}, fault.Inputf("%s differs between replicas, and a run has one value for each weight; "+
				"train per-replica weights with package replica itself", w.Name)
		}
	}
	return Device{Executable: exe, module: model.Module}, nil
}

// TablesConfig describes a model's tables under a config.
func TablesConfig(cfg *config.Config, model models.Model, mode config.Mode) embedding.Config {
	c := embedding.Config{
		Tables: slices.Clone(model.Tables), Options: cfg.Embedding,
		Seed: cfg.RandomSeed, Batch: cfg.MicroBatch * cfg.GradientAccumulation,
	}
	if mode == config.Inference {
		// No state is needed, and sizes that suited the training job must not stop another.
		c.Optimizer = optimizer.Config{Type: optimizer.SGD}
		for i := range c.Tables {
			c.Tables[i].SendCount, c.Tables[i].Vocabulary = 0, 0
		}
	}
	return c
}

// checkTables refuses a model whose tables are not valid, or cannot be fed.
func checkTables(cfg *config.Config, model models.Model) error {
	if err := cfg.CheckTables(model.Tables); err != nil {
		return err
	}
	for _, set := range []models.Dataset{model.Train, model.Test} {
		if _, keyed := set.(sparse.Source); len(model.Tables) > 0 && set != nil && !keyed {
			return fault.Inputf("the model has Tables, so its data sets need the Keys method of worker.KeyedDataset")
		}
	}
	return nil
}
