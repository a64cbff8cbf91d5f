package worker

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
)

// The outputs that the trainer adds to a model's graph.
const (
	lossOutput   = "loss"
	scoresOutput = "evaluation.scores"
	labelsOutput = "evaluation.labels"
)

// device is a compiled model, and once attached, this instance's replicas of it.
type device struct {
	*replica.Executable
	classifies bool // its outputs give an accuracy
	ranks      bool // and an AUC
}

// compileTraining compiles the graph that takes steps.
func compileTraining(cfg *config.Config, model Model) (device, error) {
	if err := checkTables(cfg, model); err != nil {
		return device{}, err
	}
	g, out, err := build(model, cfg.MicroBatch)
	if err != nil {
		return device{}, err
	}
	if len(model.Tables) > 0 {
		g.OutputGradient(rowsOutput, out.Rows)
		g.Reserve(tablesConfig(cfg, model, config.Training).DeviceBytes(cfg.ReplicationFactor))
	}
	g.Minimize(out.Loss.Mean(), cfg.Optimizer)
	if keepsOutputs(cfg) {
		g.Output(lossOutput, out.Loss)
	}
	return compile(cfg, g, cfg.Options)
}

func keepsOutputs(cfg *config.Config) bool { return len(cfg.Outputs) > 0 || cfg.OutputMode != "" }

// compileForward compiles the graph that scores samples, and returns the micro batches in a call of it.
func compileForward(cfg *config.Config, model Model, mode config.Mode) (d device, microBatches int, err error) {
	g, out, err := build(model, cfg.MicroBatch)
	if err != nil {
		return d, 0, err
	}
	g.Reserve(tablesConfig(cfg, model, mode).DeviceBytes(cfg.ReplicationFactor))
	g.Output(lossOutput, out.Loss)
	var unset replica.Tensor
	if out.Scores != unset {
		g.Output(scoresOutput, out.Scores)
	}
	if out.Labels != unset {
		g.Output(labelsOutput, out.Labels)
	}

	o := cfg.Options
	o.Outputs, o.OutputMode, o.OutputEvery, o.GradientAccumulation = nil, "all", 0, 1
	o.StochasticRounding = false // It would make a score depend on where the sample fell in a batch.
	// A call is padded to its full length, so take no more than the data fills, or a pipeline needs.
	filled := (model.Test.Len()-1)/(cfg.MicroBatch*cfg.ReplicationFactor) + 1
	o.BatchesPerStep = max(min(o.BatchesPerStep, filled), cfg.Stages())
	if mode == config.Training {
		o.Dump = replica.Dump{} // Its files are those of the training steps.
	}
	d, err = compile(cfg, g, o)
	d.classifies = out.Labels != unset
	d.ranks = d.classifies && elements(out.Scores.Shape()) == cfg.MicroBatch
	return d, o.BatchesPerStep, err
}

// build runs a model's Build, and holds the result to what [Outputs] describes.
func build(model Model, batch int) (*replica.Graph, Outputs, error) {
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

func compile(cfg *config.Config, g *replica.Graph, o replica.Options) (device, error) {
	exe, err := replica.Compile(g, o)
	if err != nil {
		return device{}, cfg.Explain(err)
	}
	for name, spec := range exe.Inputs() {
		if !batched(spec.Shape, cfg.MicroBatch) {
			return device{}, fault.Inputf("input %s has shape %v; the first axis must be the batch, %d", name, spec.Shape, cfg.MicroBatch)
		}
	}
	for _, w := range exe.LocalWeights(0) {
		if w.Groups > 1 {
			return device{}, fault.Inputf("%s differs between replicas, and a run has one value for each weight; "+
				"train per-replica weights with package replica itself", w.Name)
		}
	}
	return device{Executable: exe}, nil
}

// attach gives a compiled model this instance's replicas.
func (s *session) attach(ctx context.Context, d device, kernels string) (err error) {
	groups := make([]*collective.Group, s.in.LocalReplicas())
	for i := range groups {
		groups[i] = s.in.Group(i)
	}
	// The launcher gives an instance's share of its host's cores in OMP_NUM_THREADS.
	cores := runtime.GOMAXPROCS(0)
	if share, err := strconv.Atoi(os.Getenv("OMP_NUM_THREADS")); err == nil {
		cores = min(cores, share)
	}
	on := replica.Device{Groups: groups, Kernels: kernels, Threads: max(1, cores/len(groups))}
	if path := s.cfg.Dump.Path; path != "" {
		// A dump is written even when its step is cut short.
		if s.dumps, err = s.in.OpenFolder(context.WithoutCancel(ctx), path); err != nil {
			return fmt.Errorf("dump.path: %w", err)
		}
		on.WriteDump = s.dumps.Replace
	}
	return d.Attach(ctx, on)
}

func elements(shape []int) int {
	n := 1
	for _, extent := range shape {
		n *= extent
	}
	return n
}

func (d device) parameters() (n int) {
	for _, w := range d.LocalWeights(0) {
		n += elements(w.Shape)
	}
	return n
}

// emptyWeights returns room for all the weights, both end to end and by name.
func (d device) emptyWeights() (flat []float32, weights []replica.Weight) {
	flat, weights = make([]float32, d.parameters()), d.LocalWeights(0)
	rest := flat
	for i, w := range weights {
		weights[i].Float32, rest = rest[:elements(w.Shape)], rest[elements(w.Shape):]
	}
	return flat, weights
}

func (d device) setWeights(weights []replica.Weight) error {
	arrays := replica.Arrays{}
	for _, w := range weights {
		arrays[w.Name] = w.Array
	}
	return d.SetWeights(arrays)
}
