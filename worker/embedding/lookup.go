package embedding

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/polaunch/polaunch/collective"
)

// NoKey stands for no key at all. A bag may be padded with it.
const NoKey int64 = -1

// Bags holds one column of a batch: sample i has Keys[Offsets[i]:Offsets[i+1]], which may be empty.
type Bags struct {
	Keys    []int64
	Offsets []int
}

// Batch is one replica's samples. There may be none.
type Batch struct {
	// Columns holds each table's columns, in order.
	Columns []Bags
	// Times gives each sample's time in seconds. Only training with an EvictionThreshold needs it.
	Times []int64
}

// Lookup fills out, [samples][Config.Width], with the pooled rows of a batch. It
// changes no table: a key that has no row gives zeros.
func (ts *Tables) Lookup(ctx context.Context, batch Batch, out []float32) error {
	ts.training = false
	return ts.lookup(ctx, batch, out)
}

// Train is Lookup for a training step, counted from 0. It counts the batch's
// keys and gives rows to those that have earned one. Update must come next.
func (ts *Tables) Train(ctx context.Context, step int, batch Batch, out []float32) error {
	ts.step, ts.training = step, true
	for _, time := range batch.Times {
		ts.newest = max(ts.newest, time)
	}
	return ts.lookup(ctx, batch, out)
}

func (ts *Tables) lookup(ctx context.Context, batch Batch, out []float32) error {
	if err := ts.check(batch, out); err != nil {
		return err
	}
	if err := ts.sendKeys(ctx, batch); err != nil {
		return err
	}
	// Each replica serves itself from a replicated table.
	width := func(peer int, t *table) int {
		if t.Replicated && peer != ts.group.Rank() {
			return 0
		}
		return t.Dim
	}
	ts.rows.out.arrange(ts.tables, ts.received, width)
	ts.rows.in.arrange(ts.tables, ts.asked, width)
	for _, t := range ts.tables {
		if err := ts.serve(t); err != nil {
			return ts.explain(t, err)
		}
	}
	if err := ts.rows.run(ctx, ts.group); err != nil {
		return err
	}
	for _, t := range ts.tables {
		ts.pool(t, out)
	}
	return nil
}

func (ts *Tables) sendKeys(ctx context.Context, batch Batch) error {
	for _, t := range ts.tables {
		if err := ts.collect(t, batch); err != nil {
			return err
		}
	}
	if !ts.dynamic {
		copy(ts.received, ts.asked)
	} else if err := collective.AllToAll(ctx, ts.group, ts.received, ts.asked); err != nil {
		return err
	}
	words := func(_ int, t *table) int { return ts.words(t) }
	ts.keys.out.arrange(ts.tables, ts.asked, words)
	ts.keys.in.arrange(ts.tables, ts.received, words)
	for _, t := range ts.tables {
		ts.pack(t)
	}
	return ts.keys.run(ctx, ts.group)
}

// words returns the length of a key's entry in a bucket: the key, and if its
// table needs either of them, its occurrences and its newest time.
func (ts *Tables) words(t *table) int {
	if ts.training && (t.AccessThreshold > 1 || t.EvictionThreshold > 0) {
		return 3
	}
	return 1
}

// check refuses a malformed batch, and notes its number of samples.
func (ts *Tables) check(batch Batch, out []float32) error {
	if len(batch.Columns) != ts.columns {
		return fmt.Errorf("the batch has %d columns, but the tables have %d", len(batch.Columns), ts.columns)
	}
	ts.samples = max(len(batch.Columns[0].Offsets)-1, 0)
	if want := ts.samples * ts.config.Width(); len(out) != want {
		return fmt.Errorf("the output has room for %d values, but %d samples give %d", len(out), ts.samples, want)
	}
	for i, c := range batch.Columns {
		switch {
		case max(len(c.Offsets)-1, 0) != ts.samples:
			return fmt.Errorf("column %d of the batch has %d offsets, but column 0 has %d", i, len(c.Offsets), ts.samples+1)
		case ts.samples > 0 && (c.Offsets[0] < 0 || !slices.IsSorted(c.Offsets) || c.Offsets[ts.samples] > min(len(c.Keys), math.MaxInt32/ts.columns)):
			return fmt.Errorf("the offsets of column %d of the batch must rise within its %d keys", i, len(c.Keys))
		}
	}
	timed := ts.training && slices.ContainsFunc(ts.tables, func(t *table) bool { return t.EvictionThreshold > 0 })
	if (timed || len(batch.Times) > 0) && len(batch.Times) != ts.samples {
		return errors.New("the batch needs a time for each sample, as eviction goes by the data's times")
	}
	return nil
}
