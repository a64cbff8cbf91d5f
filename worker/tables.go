package worker

import (
	"context"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/sparse"
)

// The graph's ends of the tables: the pooled rows, and their gradient.
const (
	rowsInput  = "tables.rows"
	rowsOutput = "tables.gradient"
)

// Rows declares the input that carries the pooled rows of a model's Tables, and returns it.
// Its shape is [batch, width], with the tables' columns side by side and in order.
// Build must call it once, and return it in [Outputs]. The trainer fills it, and trains the rows by its gradient.
func Rows(g *replica.Graph, batch int, tables []embedding.Table) replica.Tensor {
	return g.Input(rowsInput, replica.Float32, batch, embedding.Config{Tables: tables}.Width())
}

// tablesConfig describes a model's tables under a config.
func tablesConfig(cfg *config.Config, model Model, mode config.Mode) embedding.Config {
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
func checkTables(cfg *config.Config, model Model) error {
	if err := cfg.CheckTables(model.Tables); err != nil {
		return err
	}
	for _, set := range []Dataset{model.Train, model.Test} {
		if _, keyed := set.(KeyedDataset); len(model.Tables) > 0 && set != nil && !keyed {
			return fault.Inputf("the model has Tables, so its data sets need the Keys method of worker.KeyedDataset")
		}
	}
	return nil
}

// openTables makes this instance's tables, which may grow into the memory that d leaves free.
func (s *session) openTables(model Model, d device, kernels string) (err error) {
	c := tablesConfig(s.cfg, model, s.Mode)
	c.Kernels, c.DeviceMemory = kernels, d.Memory()[0].Reserved+d.FreeMemory()[0]
	s.tables, err = sparse.Open(s.in, c, s.cfg.MicroBatch)
	return err
}

// runWithTables takes one step: a lookup, the device's call, and the rows' update.
func (t *trainer) runWithTables(ctx context.Context, batch replica.Arrays) (err error) {
	if err := t.tables.Train(ctx, t.step, keysOf(t.model.Train), t.feed.current.samples, batch[rowsInput].Float32); err != nil {
		return err
	}
	if t.results, err = t.device.Run(ctx, batch); err != nil {
		return err
	}
	scale := float32(1)
	switch {
	case t.results.Updates[0].Skipped:
		scale = 0
	case t.cfg.AccumulationReduction == "mean":
		scale /= float32(t.cfg.GradientAccumulation)
	}
	if err := t.tables.Update(ctx, t.results.Outputs[rowsOutput].Float32, scale); err != nil {
		return err
	}
	return t.tables.Dump(t.dumps, t.cfg.Dump, t.step, t.results.Loss)
}

// keysOf returns a set's keys, or nil if it has none.
func keysOf(set Dataset) sparse.Source {
	source, _ := set.(sparse.Source)
	return source
}
