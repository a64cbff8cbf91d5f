package sparse

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// Source gives the keys of samples.
type Source interface {
	Keys(batch *embedding.Batch, samples []int) error
}

// Tables is the tables of one instance's replicas. Methods that take a context are collective.
type Tables struct {
	in         *instance.Instance
	config     embedding.Config
	microBatch int
	replicas   []localReplica
}

// localReplica is one replica, with room for its samples apart from the others'.
type localReplica struct {
	*embedding.Tables
	local   int
	samples []int
	batch   embedding.Batch
	values  []float32 // the pooled rows, and later their gradient
}

// Open makes the tables of an instance's replicas, or returns nil if the config has none.
func Open(in *instance.Instance, c embedding.Config, microBatch int) (*Tables, error) {
	if len(c.Tables) == 0 {
		return nil, nil
	}
	t := &Tables{in: in, config: c, microBatch: microBatch}
	for local := range in.LocalReplicas() {
		tables, err := embedding.New(in.Group(local), c)
		if err != nil {
			return nil, errors.Join(err, t.Close())
		}
		t.replicas = append(t.replicas, localReplica{Tables: tables, local: local})
	}
	return t, nil
}

// Close frees the tables' files.
func (t *Tables) Close() (err error) {
	for i := 0; t != nil && i < len(t.replicas); i++ {
		err = errors.Join(err, t.replicas[i].Close())
	}
	return err
}

// each runs f for every replica at once, since their collectives wait for each other.
func (t *Tables) each(f func(l *localReplica) error) error {
	switch {
	case t == nil:
		return nil
	case len(t.replicas) == 1:
		return f(&t.replicas[0])
	}
	return t.in.World().Each(func(g *collective.Group) error { return f(&t.replicas[g.Rank()-t.in.ReplicaOffset()]) })
}

func (t *Tables) rank(l *localReplica) int { return t.in.ReplicaOffset() + l.local }

// part returns a replica's part of one micro batch, in a buffer with width values for each of the instance's samples.
func part[T any](t *Tables, l *localReplica, all []T, micro, width int) []T {
	size := t.microBatch * width
	return all[(micro*len(t.replicas)+l.local)*size:][:size]
}

func (t *Tables) microBatches(samples int) int { return samples / (t.microBatch * len(t.replicas)) }

func (l *localReplica) fill(source Source, samples []int) error {
	if err := source.Keys(&l.batch, samples); err != nil {
		return fmt.Errorf("fill the keys from sample %d: %w", samples[0], err)
	}
	return nil
}

// Lookup fills pooled with the rows of the samples, one micro batch at a time, and changes no table.
func (t *Tables) Lookup(ctx context.Context, source Source, samples []int, pooled []float32) error {
	return t.each(func(l *localReplica) error {
		for micro := range t.microBatches(len(samples)) {
			if err := l.fill(source, part(t, l, samples, micro, 1)); err != nil {
				return err
			}
			if err := l.Lookup(ctx, l.batch, part(t, l, pooled, micro, t.config.Width())); err != nil {
				return err
			}
		}
		return nil
	})
}

// Train fills pooled with the rows of a step's samples, in one lookup for all its micro batches.
func (t *Tables) Train(ctx context.Context, step int, source Source, samples []int, pooled []float32) error {
	return t.each(func(l *localReplica) error {
		n, width := t.microBatches(len(samples)), t.config.Width()
		l.samples = l.samples[:0]
		for micro := range n {
			l.samples = append(l.samples, part(t, l, samples, micro, 1)...)
		}
		if err := l.fill(source, l.samples); err != nil {
			return err
		}
		if len(t.replicas) == 1 {
			return l.Train(ctx, step, l.batch, pooled) // Its micro batches already lie together.
		}
		if l.values == nil {
			l.values = make([]float32, len(l.samples)*width)
		}
		if err := l.Train(ctx, step, l.batch, l.values); err != nil {
			return err
		}
		for micro := range n {
			copy(part(t, l, pooled, micro, width), l.values[micro*t.microBatch*width:])
		}
		return nil
	})
}

// Update ends the step that Train began; see [embedding.Tables.Update]. gradient is laid out as pooled was.
func (t *Tables) Update(ctx context.Context, gradient []float32, scale float32) error {
	return t.each(func(l *localReplica) error {
		if len(t.replicas) == 1 {
			return l.Update(ctx, gradient, scale)
		}
		l.values = l.values[:0]
		for micro := range len(l.samples) / t.microBatch {
			l.values = append(l.values, part(t, l, gradient, micro, t.config.Width())...)
		}
		return l.Update(ctx, l.values, scale)
	})
}

// Figures returns the tables' part of the summary.
func (t *Tables) Figures(ctx context.Context) (figures []record.Table, err error) {
	err = t.each(func(l *localReplica) error {
		stats, err := l.Stats(ctx)
		for i := 0; l.local == 0 && i < len(stats); i++ {
			s, table := stats[i], t.config.Tables[i]
			figures = append(figures, record.Table{
				Name: table.Name, Dim: table.Dim, CacheMode: cmp.Or(t.config.CacheMode, "hbm"), Rows: s.Rows, Evictions: s.Evictions,
				DeviceHitRate: rate(s.DeviceHits, s.DeviceMisses), HostHitRate: rate(s.HostHits, s.HostMisses),
			})
		}
		return err
	})
	return figures, err
}

// rate is nil for a cache that nothing has asked.
func rate(hits, misses int64) *float64 {
	if hits+misses == 0 {
		return nil
	}
	return new(float64(hits) / float64(hits+misses))
}
