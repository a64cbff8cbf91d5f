package update

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/threadpool"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// Updater owns one replica's weights, gradients and optimizer state. Except for
// Accumulated, its methods are for one goroutine at a time.
type Updater struct {
	plan    *Plan
	group   *collective.Group
	kernels kernel.Set
	groupIn []int // by split: the group that this replica belongs to

	weights, gradients []float32
	own                []float32 // see [Updater.WeightsToSet]
	exchange           *exchange
	gradNorms          *norms // nil if never needed
	trustNorms         *norms // of LAMB's weights and directions, else nil

	optimizer optimizer.Config
	rules     []rule // by tensor
	counters  Counters
	chunks    []chunk // by tensor and offset
	states    map[string]stateID
	ipus      IPUs

	// Bound once, since a method value allocates.
	applyRule, applyDirection func(*threadpool.Thread, *chunk)

	seed       uint64
	step       int
	overflowed atomic.Bool
}

// New allocates a replica's buffers, with weights and state at their start
// (zero, mostly). It is collective. The IPUs share the work of Finish.
func New(ctx context.Context, plan *Plan, group *collective.Group, ipus IPUs) (*Updater, error) {
	if group.Size() != plan.cfg.Replicas {
		return nil, fmt.Errorf("an update planned for %d replicas cannot run on %d", plan.cfg.Replicas, group.Size())
	}
	u := &Updater{
		plan: plan, group: group, ipus: ipus, kernels: ipus.Pools[0].Set,
		rules: make([]rule, len(plan.tensors)), states: map[string]stateID{},
	}
	u.applyRule, u.applyDirection = u.runRule, u.runDirection
	u.adopt(plan.cfg.Optimizer)
	for _, s := range plan.splits {
		mine, _ := s.find(group.Rank())
		u.groupIn = append(u.groupIn, mine)
	}
	err := u.allocate(ctx)
	if err != nil {
		u.free()
		return nil, fmt.Errorf("allocate weights and gradients: %w", err)
	}
	u.newState()
	o := &u.optimizer
	if o.MaxGradNorm > 0 || slices.Contains(o.Variable, "max_grad_norm") || o.LossScaling == optimizer.AutoLossScaling {
		u.gradNorms = newNorms(plan, group, u.kernels, u.gradients)
	}
	if o.Type == optimizer.LAMB {
		u.trustNorms = newNorms(plan, group, u.kernels, u.weights, u.gradients)
	}
	if u.exchange, err = newExchange(ctx, u); err != nil {
		u.free()
		return nil, err
	}
	return u, nil
}

func (u *Updater) newState() {
	for i, t := range u.plan.tensors {
		for kind, slot := range t.slots {
			if slot.exists() {
				u.states[t.Name+"."+slot.name] = stateID{i, kind}
			}
		}
	}
	u.newChunks()
	u.ipus.assign(u.chunks)
	if u.optimizer.TFVariant {
		u.startSquaresAtOne()
	}
}

// Close frees the weights and gradients, whose views must not be used again. Call it once.
func (u *Updater) Close() {
	if o := u.exchange.overlap; o != nil {
		o.close()
	}
	u.free()
}

// SetOptimizer changes variable values between steps, and refuses to change a
// constant. All replicas must make the same change.
func (u *Updater) SetOptimizer(next optimizer.Config) error {
	if err := checkChange(u.optimizer, next); err != nil {
		return err
	}
	u.adopt(next)
	return nil
}

func (u *Updater) adopt(o optimizer.Config) {
	u.optimizer = o.Clone()
	for i, t := range u.plan.tensors {
		u.rules[i].values = u.optimizer.ValuesFor(t.Name)
	}
}
