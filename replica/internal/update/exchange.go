package update

import (
	"context"
	"fmt"

	"github.com/polaunch/polaunch/collective"
)

// exchange moves the buckets between replicas. They are always reduced in one
// order, so the replicas agree whatever order their gradients were finished in.
type exchange struct {
	shard   bool
	buckets []transfer
	overlap *overlap // nil without overlap
}

// transfer is the arguments of one bucket's collectives.
type transfer struct {
	group              *collective.Group
	weights, gradients []float32
	counts             []int
}

func newExchange(ctx context.Context, u *Updater) (*exchange, error) {
	p := u.plan
	// With one bucket, or nobody to talk to, there is nothing to hide.
	background := p.cfg.Overlap && len(p.buckets) > 1 && p.cfg.Replicas > 1
	groups := make([]*collective.Group, len(p.splits))
	for i, s := range p.splits {
		groups[i] = u.group
		if s.count == 1 && !background {
			continue
		}
		// A group of its own leaves u.group free for the graph's collectives.
		kind := collective.Consecutive
		if s.Orthogonal {
			kind = collective.Orthogonal
		}
		var err error
		if groups[i], err = u.group.Split(kind, s.Size); err != nil {
			return nil, fmt.Errorf("make a group for gradients: %w", err)
		}
	}
	e := &exchange{shard: p.cfg.Shard}
	for _, b := range p.buckets {
		from, to := b.first*blockLen, b.end*blockLen
		t := transfer{group: groups[b.split], weights: u.weights[from:to], gradients: u.gradients[from:to]}
		for member := range b.members {
			t.counts = append(t.counts, (b.start(member+1)-b.start(member))*blockLen)
		}
		e.buckets = append(e.buckets, t)
	}
	if background {
		e.overlap = startOverlap(ctx, p, e.reduceBucket)
	}
	return e, nil
}

func (e *exchange) reduceBucket(ctx context.Context, i int) error {
	t := &e.buckets[i]
	switch {
	case len(t.counts) == 1:
		return nil
	case e.shard:
		return collective.ReduceScatter(ctx, t.group, t.gradients, t.counts, collective.Sum)
	}
	return collective.AllReduce(ctx, t.group, t.gradients, collective.Sum)
}

// reduce returns when the gradients that this replica needs are summed over the replicas.
func (e *exchange) reduce(ctx context.Context) error {
	if e.overlap != nil {
		return e.overlap.finish(ctx)
	}
	for i := range e.buckets {
		if err := e.reduceBucket(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

// gather gives every replica the weights that the others updated.
func (e *exchange) gather(ctx context.Context) error {
	for i := range e.buckets {
		if t := &e.buckets[i]; e.shard && len(t.counts) > 1 {
			if err := collective.AllGather(ctx, t.group, t.weights, t.counts); err != nil {
				return err
			}
		}
	}
	return nil
}
