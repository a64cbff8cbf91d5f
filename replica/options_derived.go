package replica

import (
	"cmp"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/compile"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/machine"
	"github.com/polaunch/polaunch/replica/internal/update"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// What follows from checked options, for the compiler, the update and the machine.

func (o Options) compilerConfig(opt optimizer.Config) compile.Config {
	ipus, _, _ := o.ipus()
	cfg := compile.Config{
		Target: o.target(), IPUs: ipus,
		Precision: o.precision(), KeepWide: o.OpPrecision,
		StageStarts: o.Pipeline.Stages.Starts, Schedule: o.Pipeline.Schedule, UpdateSchedule: o.Pipeline.UpdateSchedule,
		Recomputation: o.Recomputation, Patterns: o.Patterns, Observed: o.FPExceptions.traps().Any() || o.Dump.Path != "",
		MergeInfeeds: o.MergeInfeedCopies, Outlining: o.Outlining, OutlineThreshold: o.OutlineThreshold,
		Update: o.updateConfig(opt),
	}
	for stage, ipu := range o.mapping() {
		cfg.Stages = append(cfg.Stages, compile.Stage{IPU: ipu, HalfPartials: o.Partials.at(stage) == "half"})
	}
	for ipu := range ipus {
		cfg.Proportions = append(cfg.Proportions, o.AvailableMemoryProportion.at(ipu))
	}
	return cfg
}

func (o Options) updateConfig(opt optimizer.Config) update.Config {
	return update.Config{
		Optimizer: opt, Replicas: o.replicas(),
		MicroBatches: o.GradientAccumulation, SumMicroBatches: o.AccumulationReduction == "sum",
		Shard: o.ShardOptimizer, BucketBytes: int(o.MaxCrossReplicaSumBufferSize), Overlap: o.OverlapCollectives,
		OffChip: o.OptimizerLocation == "off_chip", MinRemoteBytes: int(o.MinRemoteTensorSize),
		StochasticRounding: o.StochasticRounding, NaNOnOverflow: o.FPExceptions.has("nanoo"),
	}
}

func (o OneOrEach[T]) at(i int) T { return o[min(i, len(o)-1)] }

func (o Options) target() ir.Target {
	t := o.wholeTarget()
	if o.TilesPerIPU > 0 {
		t.Tiles = o.TilesPerIPU
	}
	return t
}

func (o Options) precision() string {
	if o.Deterministic && o.Precision == "mixed" {
		return "float32"
	}
	return o.Precision
}

func (f FPExceptions) has(word string) bool { return slices.Contains(f, word) }

func (f FPExceptions) traps() machine.Traps {
	return machine.Traps{Invalid: f.has("inv"), DivideByZero: f.has("div0"), Overflow: f.has("oflo")}
}

func (o Options) replicas() int { return max(o.ReplicationFactor, 1) }

func (o Options) stages() int { return max(o.Pipeline.Stages.Count, len(o.Pipeline.Stages.Starts)+1) }

// mapping gives each stage's IPU.
func (o Options) mapping() []int {
	mapping := slices.Clone(o.Pipeline.DeviceMapping)
	for stage := len(mapping); stage < o.stages(); stage++ {
		mapping = append(mapping, stage)
	}
	return mapping
}

// ipus counts a replica's IPUs: after rounding up to a power of two, before it, and those that stages reach.
func (o Options) ipus() (rounded, asked, used int) {
	used = slices.Max(o.mapping()) + 1
	asked = cmp.Or(o.IPUsPerReplica, used)
	for rounded = 1; rounded < asked; {
		rounded *= 2
	}
	return rounded, asked, used
}

func (o Options) wholeTarget() ir.Target {
	for _, t := range ir.Targets() {
		if t.Name == o.Target {
			return t
		}
	}
	return ir.Target{}
}
