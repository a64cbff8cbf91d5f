package update

import (
	"errors"
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// Tensor is one trained tensor.
type Tensor struct {
	Name string
	Len  int
	// ID keys the tensor's random rounding.
	ID uint64
	// Half, unless 0, is the format to which each update rounds the weights. They
	// stay float32 values in memory. Mixed precision's master weights have none.
	Half kernel.Half
	// Groups says which replicas share a value. Its size must divide their number.
	Groups ir.Grouping
}

// Config is what a Plan is made from.
type Config struct {
	Optimizer optimizer.Config
	// Tensors are in the order of their declaration, which fixes the order of a norm's sum.
	Tensors      []Tensor
	Replicas     int
	MicroBatches int
	// SumMicroBatches sums the micro batches' gradients instead of averaging them.
	SumMicroBatches bool
	Shard           bool
	// BucketBytes caps the gradients that are reduced together. 0 is 10 MiB.
	BucketBytes int
	// Overlap reduces each full bucket while the backward pass goes on.
	Overlap bool
	// OffChip keeps state tensors of at least MinRemoteBytes in remote buffers.
	OffChip            bool
	MinRemoteBytes     int
	StochasticRounding bool
	// NaNOnOverflow makes a float16 overflow NaN instead of the largest number.
	NaNOnOverflow bool
}

// Plan is the layout of an update, the same on every replica.
type Plan struct {
	cfg     Config
	tensors []placed
	splits  []split
	buckets []bucket // in the order of their reduction
	blocks  int      // the length of the flat buffers
}

// placed is a tensor with its place in the flat buffers.
type placed struct {
	Tensor
	split      int // index into Plan.splits
	firstBlock int
	slots      [slotCount]slot
}

// NewPlan checks a config and lays its tensors out.
func NewPlan(cfg Config) (*Plan, error) {
	if err := check(cfg); err != nil {
		return nil, err
	}
	p := &Plan{cfg: cfg}
	for _, t := range cfg.Tensors {
		s := newSplit(t.Groups, cfg.Replicas)
		if !slices.Contains(p.splits, s) {
			p.splits = append(p.splits, s)
		}
		p.tensors = append(p.tensors, placed{Tensor: t, split: slices.Index(p.splits, s), slots: slotsOf(cfg, t)})
	}
	for i := range p.splits {
		p.place(i)
	}
	return p, nil
}

func check(cfg Config) error {
	o := cfg.Optimizer
	if err := checkOptimizer(o); err != nil {
		return err
	}
	switch {
	case o.Type == optimizer.LazyAdam:
		return errors.New("optimizer.type lazy_adam updates the rows of embedding tables; use adam for a model's other weights")
	case o.CombinedAccumulator && cfg.Shard:
		return errors.New("optimizer.combined_accumulator cannot be sharded, as every replica adds its gradients into a whole velocity; set shard_optimizer to false")
	case o.CombinedAccumulator && cfg.OffChip:
		return errors.New("optimizer.combined_accumulator cannot be off chip, as the backward pass writes into the velocity; set optimizer_location to on_chip")
	}
	names := make([]string, len(cfg.Tensors))
	for i, t := range cfg.Tensors {
		names[i] = t.Name
	}
	if err := o.CheckGroups(names); err != nil {
		return fmt.Errorf("optimizer.%w", err)
	}
	return nil
}

// checkOptimizer adds to Validate what only a run needs.
func checkOptimizer(o optimizer.Config) error {
	if err := o.Validate(); err != nil {
		return fmt.Errorf("optimizer.%w", err)
	}
	if o.Schedule.NeedsLength() {
		return fmt.Errorf("optimizer.schedule.total_steps must be set for a %s schedule", o.Schedule.Type)
	}
	return nil
}

// Combined reports whether the gradient buffer is also the velocity. If so, the
// first micro batch adds to it like the others. If not, the first overwrites it.
func (p *Plan) Combined() bool { return p.cfg.Optimizer.CombinedAccumulator }

// Buckets returns the number of reductions in a step.
func (p *Plan) Buckets() int { return len(p.buckets) }

// GradientBytes returns the real size of one replica's gradients.
func (p *Plan) GradientBytes() int { return 4 * p.blocks * blockLen }

// Memory is what the update keeps for one tensor on one replica, in bytes.
type Memory struct {
	// Accumulator is the gradient's sum over micro batches.
	Accumulator int
	// OnChip and Remote are the optimizer's state, by where it lives between steps.
	OnChip, Remote int
}

// Memory returns what tensor i needs besides its weights. Sharded state counts
// as an even share, which is right to within a block for each bucket.
func (p *Plan) Memory(i int) Memory {
	t := p.tensors[i]
	var m Memory
	if !p.Combined() {
		m.Accumulator = t.Len * bytesOf(p.cfg.Optimizer.AccumulatorType)
	}
	held := t.Len
	if p.cfg.Shard {
		held = ceilDiv(t.Len, p.splits[t.split].Size)
	}
	for _, s := range t.slots {
		switch {
		case s.remote:
			m.Remote += held * bytesOf(s.storage)
		case s.exists():
			m.OnChip += held * bytesOf(s.storage)
		}
	}
	return m
}

// split divides the replicas into the groups that share a tensor's value.
type split struct {
	ir.Grouping
	count int
}

// newSplit gives equal splits for groupings that come to the same.
func newSplit(g ir.Grouping, replicas int) split {
	count := g.Count(replicas)
	return split{ir.Grouping{Size: replicas / count, Orthogonal: g.Orthogonal && count > 1 && count < replicas}, count}
}

func (s split) find(rank int) (group, member int) { return s.Of(rank, s.Size*s.count) }
