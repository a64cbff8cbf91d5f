package replica

import (
	"cmp"
	"fmt"

	"github.com/polaunch/polaunch/internal/suggest"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Validate checks what can be checked without a graph. The error starts with the option's key and a colon.
func (o Options) Validate() error {
	if err := cmp.Or(o.checkWords(), o.checkNumbers(), o.checkOutputs(), o.checkPipeline(), o.Dump.check()); err != nil {
		return misuse("", "%w", err)
	}
	return nil
}

func (o Options) checkWords() error {
	var targets []string
	for _, t := range ir.Targets() {
		targets = append(targets, t.Name)
	}
	err := cmp.Or(
		suggest.Key("target", o.Target, targets...),
		suggest.Key("accumulation_reduction", o.AccumulationReduction, "mean", "sum"),
		suggest.Key("output_mode", cmp.Or(o.OutputMode, "all"), "final", "all", "sum", "every_n"),
		suggest.Key("pipeline.schedule", o.Pipeline.Schedule, "grouped", "interleaved", "sequential"),
		suggest.Key("pipeline.update_schedule", o.Pipeline.UpdateSchedule, "serial", "overlap_cycles", "overlap_memory"),
		suggest.Key("recomputation", o.Recomputation, "none", "standard", "pipeline", "all"),
		suggest.Key("precision", o.Precision, "float32", "float16", "bfloat16", "mixed"),
		suggest.Key("optimizer_location", o.OptimizerLocation, "on_chip", "off_chip"),
		suggest.Key("patterns", o.Patterns, "none", "default", "all"),
	)
	for _, word := range o.Partials {
		err = cmp.Or(err, suggest.Key("partials", word, "float", "half"))
	}
	for _, word := range o.FPExceptions {
		err = cmp.Or(err, suggest.Key("fp_exceptions", word, allExceptions()...))
	}
	return err
}

func (o Options) checkNumbers() error {
	const limit = 1 << 20
	err := cmp.Or(
		within("tiles_per_ipu", o.TilesPerIPU, 0, o.wholeTarget().Tiles),
		within("ipus_per_replica", o.IPUsPerReplica, 0, ir.MaxIPUs),
		within("replication_factor", o.ReplicationFactor, 0, limit),
		within("batches_per_step", o.BatchesPerStep, 1, limit),
		within("gradient_accumulation", o.GradientAccumulation, 1, limit),
		within("batches_per_step", o.BatchesPerStep, 1, limit/max(o.GradientAccumulation, 1)),
		within("min_remote_tensor_size", o.MinRemoteTensorSize, 0, 1<<50),
		within("max_cross_replica_sum_buffer_size", o.MaxCrossReplicaSumBufferSize, 1, 1<<50),
		within("outline_threshold", o.OutlineThreshold, 0, 1e9),
	)
	for _, share := range o.AvailableMemoryProportion {
		err = cmp.Or(err, within("available_memory_proportion", share, 0, 1))
	}
	if err == nil && o.OpTimeout <= 0 {
		return fmt.Errorf("op_timeout: %v must be more than 0", o.OpTimeout)
	}
	return err
}

func (o Options) checkOutputs() error {
	switch everyN := o.OutputMode == "every_n"; {
	case everyN && o.OutputEvery == 0:
		return fmt.Errorf("output_mode: every_n needs output_every, a number that divides batches_per_step (%d)", o.BatchesPerStep)
	case everyN && (o.OutputEvery < 1 || o.BatchesPerStep%o.OutputEvery != 0):
		return fmt.Errorf("output_every: every_n needs a number that divides batches_per_step (%d), not %d",
			o.BatchesPerStep, o.OutputEvery)
	case !everyN && o.OutputEvery != 0:
		return fmt.Errorf("output_every: %d needs output_mode every_n", o.OutputEvery)
	}
	return nil
}

func (o Options) checkPipeline() error {
	p := o.Pipeline
	if err := within("pipeline.stages", cmp.Or(p.Stages.Count, o.stages()), 1, 1024); err != nil {
		return err
	}
	if p.Stages.Count != 0 && len(p.Stages.Starts) != 0 {
		return fmt.Errorf("pipeline.stages: give a count (%d) or the layers, not both", p.Stages.Count)
	}
	if n := len(p.DeviceMapping); n != 0 && n != o.stages() {
		return fmt.Errorf("pipeline.device_mapping: has %d values for %d stages", n, o.stages())
	}
	if len(p.DeviceMapping) == 0 && o.stages() > ir.MaxIPUs {
		return fmt.Errorf("pipeline.stages: a replica has at most %d IPUs, so %d stages need a pipeline.device_mapping that shares them", ir.MaxIPUs, o.stages())
	}
	for _, ipu := range p.DeviceMapping {
		if err := within("pipeline.device_mapping", ipu, 0, ir.MaxIPUs-1); err != nil {
			return err
		}
	}
	ipus, asked, used := o.ipus()
	switch proportions := len(o.AvailableMemoryProportion); {
	case asked < used:
		return fmt.Errorf("ipus_per_replica: the pipeline uses %d IPUs, and a replica has %d", used, asked)
	case ipus != asked && !o.AutoRoundIPUs:
		return fmt.Errorf("%s: gives a replica %d IPUs, which is not a power of two; change it, or set auto_round_ipus: true to take %d",
			o.ipusKey(), asked, ipus)
	case proportions != 1 && proportions != asked && proportions != ipus:
		return fmt.Errorf("available_memory_proportion: has %d values for %d IPUs; give one, or one for each", proportions, asked)
	case len(o.Partials) != 1 && len(o.Partials) != o.stages():
		return fmt.Errorf("partials: has %d values for %d stages; give one, or one for each", len(o.Partials), o.stages())
	case o.Recomputation == "pipeline" && o.stages() == 1:
		return fmt.Errorf("recomputation: %s needs pipeline.stages; without them, use standard", o.Recomputation)
	}
	return nil
}

// ipusKey names the option that decides the number of a replica's IPUs.
func (o Options) ipusKey() string {
	switch {
	case o.IPUsPerReplica != 0:
		return "ipus_per_replica"
	case len(o.Pipeline.DeviceMapping) != 0:
		return "pipeline.device_mapping"
	}
	return "pipeline.stages"
}

func within[T cmp.Ordered](key string, v, low, high T) error {
	if v >= low && v <= high {
		return nil
	}
	return fmt.Errorf("%s: %v must be from %v to %v", key, v, low, high)
}
