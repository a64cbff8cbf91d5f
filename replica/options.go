package replica

import "time"

// Options decide how a graph is compiled and run. Start from [DefaultOptions].
// The yaml tags are the keys of a training config, and errors name an option by its key.
type Options struct {
	// Target is the IPU that is modelled: ipu1, ipu2 or bow.
	Target string `yaml:"target"`
	// TilesPerIPU cuts the target down. 0 is all of its tiles.
	TilesPerIPU int `yaml:"tiles_per_ipu,omitempty"`
	// IPUsPerReplica is the number of IPUs that a replica spans. 0 is as many as the pipeline uses.
	IPUsPerReplica int `yaml:"ipus_per_replica,omitempty"`
	// AutoRoundIPUs rounds that number up to a power of two, where otherwise it must be one.
	AutoRoundIPUs bool `yaml:"auto_round_ipus,omitempty"`

	// RandomSeed seeds the first weights, dropout and stochastic rounding.
	RandomSeed uint64 `yaml:"random_seed"`
	// ReplicationFactor is the number of replicas in the whole job. 0 is one.
	ReplicationFactor int `yaml:"replication_factor,omitempty"`
	// BatchesPerStep is the most steps that one call of Run takes.
	BatchesPerStep int `yaml:"batches_per_step"`
	// GradientAccumulation is the number of micro batches in a step.
	GradientAccumulation int `yaml:"gradient_accumulation"`
	// AccumulationReduction combines the micro batches' gradients: mean or sum.
	AccumulationReduction string `yaml:"accumulation_reduction"`

	// Outputs names tensors to return besides the graph's own outputs.
	Outputs []string `yaml:"outputs,omitempty,flow"`
	// OutputMode chooses the micro batches whose outputs come back: final, all, sum or every_n.
	// Empty is final in training and all in inference. [Results] gives the shapes.
	OutputMode string `yaml:"output_mode,omitempty"`
	// OutputEvery is the N of every_n. It must divide BatchesPerStep.
	OutputEvery int `yaml:"output_every,omitempty"`

	Pipeline Pipeline `yaml:"pipeline"`
	// Recomputation chooses the activations that the backward pass computes again instead of keeping:
	// none; standard, which keeps what passes between layers; pipeline, which keeps the inputs of
	// stages; or all, which keeps only those even while it works back through a stage.
	Recomputation string `yaml:"recomputation"`
	// AvailableMemoryProportion is the share of an IPU that a matmul's temporaries may take:
	// one value, or one for each IPU.
	AvailableMemoryProportion OneOrEach[float64] `yaml:"available_memory_proportion,flow"`

	// Precision is float32, float16, bfloat16, or mixed: float16 matmuls with float32 all else.
	Precision string `yaml:"precision"`
	// OpPrecision lists op types, op names and layer names to keep in float32.
	OpPrecision []string `yaml:"op_precision,omitempty,flow"`
	// Partials is the type of a half matmul's running sums, float or half: one value, or one for each stage.
	Partials OneOrEach[string] `yaml:"partials,flow"`
	// StochasticRounding rounds to a half type up or down at random, without bias.
	StochasticRounding bool         `yaml:"stochastic_rounding,omitempty"`
	FPExceptions       FPExceptions `yaml:"fp_exceptions,omitempty,flow"`
	// Deterministic turns mixed precision into float32, and refuses
	// a collective algorithm whose sums depend on the layout of the job.
	Deterministic bool `yaml:"deterministic,omitempty"`

	// ShardOptimizer gives each replica an equal part of the optimizer's state and work.
	ShardOptimizer bool `yaml:"shard_optimizer"`
	// OptimizerLocation is on_chip, or off_chip for state that is streamed in for each update.
	OptimizerLocation string `yaml:"optimizer_location"`
	// MinRemoteTensorSize keeps smaller state tensors on chip.
	MinRemoteTensorSize Bytes `yaml:"min_remote_tensor_size,omitempty"`
	// MaxCrossReplicaSumBufferSize is the size of a bucket of gradients that are reduced together.
	MaxCrossReplicaSumBufferSize Bytes `yaml:"max_cross_replica_sum_buffer_size"`
	// OverlapCollectives reduces each full bucket while the backward pass goes on.
	OverlapCollectives bool `yaml:"overlap_collectives,omitempty"`

	// MergeInfeedCopies brings all inputs in with one transfer, instead of each before its first use.
	MergeInfeedCopies bool `yaml:"merge_infeed_copies,omitempty"`
	// Outlining lets repeated sequences of ops share one copy of their code.
	Outlining bool `yaml:"outlining"`
	// OutlineThreshold is what a sequence must be worth to be shared.
	// A matmul, a convolution or an attention is worth 10, and any other op 0.1.
	OutlineThreshold float64 `yaml:"outline_threshold"`
	// Patterns chooses the fusions and in-place rewrites: none, default or all.
	Patterns string `yaml:"patterns"`

	// ExecutableCacheDir is a folder of compiled executables, shared by the processes of a host.
	ExecutableCacheDir string `yaml:"executable_cache_dir,omitempty"`
	// OpTimeout is the limit on one op. Give the world of an attached group the same for its collectives.
	OpTimeout time.Duration `yaml:"op_timeout"`
	Dump      Dump          `yaml:"dump,omitempty"`
}

// Pipeline spreads a replica's layers over several IPUs.
type Pipeline struct {
	Stages Stages `yaml:"stages,omitempty,flow"`
	// DeviceMapping gives each stage's IPU. By default stage i is on IPU i.
	DeviceMapping []int `yaml:"device_mapping,omitempty,flow"`
	// Schedule is grouped, interleaved (about half the stash) or sequential (one micro batch at a time).
	Schedule string `yaml:"schedule"`
	// UpdateSchedule says whether the IPUs' weight updates run one after another (serial),
	// together (overlap_memory), or together with double-buffered streaming (overlap_cycles).
	UpdateSchedule string `yaml:"update_schedule"`
}

// DefaultOptions returns the options of one float32 replica on one ipu2.
func DefaultOptions() Options {
	return Options{
		Target:                       "ipu2",
		BatchesPerStep:               1,
		GradientAccumulation:         1,
		AccumulationReduction:        "mean",
		Pipeline:                     Pipeline{Schedule: "grouped", UpdateSchedule: "overlap_memory"},
		Recomputation:                "none",
		AvailableMemoryProportion:    OneOrEach[float64]{0.6},
		Precision:                    "float32",
		Partials:                     OneOrEach[string]{"float"},
		ShardOptimizer:               true,
		OptimizerLocation:            "on_chip",
		MaxCrossReplicaSumBufferSize: 10 << 20,
		Outlining:                    true,
		OutlineThreshold:             1,
		Patterns:                     "default",
		OpTimeout:                    30 * time.Minute,
	}
}
