package embedding

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/worker/embedding/internal/shard"
)

// Update ends the step that Train began. gradient is shaped like Train's output.
// Times scale, which undoes any loss scaling, it is the gradient of the mean
// loss of this replica's samples. A scale of 0 skips the update, and ignores
// gradient; all replicas must pass the same scale. A sweep follows if one is due.
func (ts *Tables) Update(ctx context.Context, gradient []float32, scale float32) error {
	if !ts.training {
		return errors.New("a table's Update must follow its Train")
	}
	ts.training = false
	for _, t := range ts.tables {
		clear(t.service.values)
	}
	if scale != 0 {
		if err := ts.apply(ctx, gradient, scale); err != nil {
			return err
		}
	}
	if (ts.step+1)%ts.config.EvictEverySteps != 0 {
		return nil
	}
	return ts.sweep(ctx)
}

func (ts *Tables) apply(ctx context.Context, gradient []float32, scale float32) error {
	if want := ts.samples * ts.config.Width(); len(gradient) != want {
		return fmt.Errorf("the gradient has %d values, but the output had %d", len(gradient), want)
	}
	dim := func(_ int, t *table) int { return t.Dim }
	ts.gradients.out.arrange(ts.tables, ts.asked, dim)
	ts.gradients.in.arrange(ts.tables, ts.received, dim)
	clear(ts.gradients.out.data)
	for _, t := range ts.tables {
		ts.unpool(t, gradient)
	}
	if err := ts.gradients.run(ctx, ts.group); err != nil {
		return err
	}
	if ts.config.GradientReduction == "mean" {
		scale /= float32(ts.group.Size())
	}
	o := &ts.config.Optimizer
	for _, t := range ts.tables {
		rule := shard.NewRule(o.Type, t.values, ts.step+1, o.Schedule.Factor(ts.step+1), scale)
		if err := ts.updateRows(t, &rule); err != nil {
			return ts.explain(t, err)
		}
	}
	return nil
}

// sweep evicts the keys that are too old, by the newest time on any replica.
func (ts *Tables) sweep(ctx context.Context) error {
	if !slices.ContainsFunc(ts.tables, func(t *table) bool { return t.EvictionThreshold > 0 }) {
		return nil
	}
	newest := []int64{ts.newest}
	if err := collective.AllReduce(ctx, ts.group, newest, collective.Max); err != nil {
		return err
	}
	for _, t := range ts.tables {
		if t.EvictionThreshold == 0 {
			continue
		}
		for _, key := range t.shard.Evict(newest[0], t.EvictionThreshold) {
			if ts.owns(key) {
				t.evictions++
			}
		}
	}
	return nil
}
