package update

import (
	"context"
	"slices"

	"github.com/polaunch/polaunch/collective"
)

// common reports whether the replicas of a host keep one copy of the weights between
// them. They can when each weight has one value and one replica that updates it. That
// replica writes only after the gradients are reduced, when no other still reads.
func (p *Plan) common() bool {
	return p.cfg.Shard && p.cfg.Replicas > 1 && len(p.splits) == 1 && p.splits[0].count == 1
}

func (u *Updater) allocate(ctx context.Context) (err error) {
	n := u.plan.blocks * blockLen
	if u.plan.common() {
		u.weights, err = collective.AllocCommon[float32](ctx, u.group, n)
	} else {
		u.weights, err = collective.Alloc[float32](u.group, n)
	}
	if err == nil {
		u.gradients, err = collective.Alloc[float32](u.group, n)
	}
	return err
}

func (u *Updater) free() {
	collective.Free(u.group, u.weights)
	collective.Free(u.group, u.gradients)
}

// Weights returns tensor i's values, to read until the next Finish or WeightsToSet.
func (u *Updater) Weights(i int) []float32 {
	whole := span{tensor: i, len: u.plan.tensors[i].Len}
	if u.own != nil {
		return u.plan.of(u.own, whole)
	}
	return u.plan.of(u.weights, whole)
}

// WeightsToSet returns tensor i's values for the caller to change between steps,
// to the same on all replicas of the tensor's group. Others may be reading common
// weights, so this replica works on a copy of its own until the next update.
func (u *Updater) WeightsToSet(i int) []float32 {
	if u.plan.common() && u.own == nil {
		u.own = slices.Clone(u.weights)
	}
	return u.Weights(i)
}

// publishOwn puts this replica's shares of its own copy, if it has one, into the common
// weights. The copy stays until the all-gather has brought the other shares.
func (u *Updater) publishOwn() {
	if u.own == nil {
		return
	}
	for i := range u.chunks {
		share := u.chunks[i].span
		copy(u.plan.of(u.weights, share), u.plan.of(u.own, share))
	}
}

// Gradient returns tensor i's accumulator. Every step must write all of it; see [Plan.Combined].
func (u *Updater) Gradient(i int) []float32 {
	return u.plan.of(u.gradients, span{tensor: i, len: u.plan.tensors[i].Len})
}
