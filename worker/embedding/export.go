package embedding

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/safetensors"
)

// Export streams the weights of the whole tables to rank 0's w, as a safetensors
// file; the other replicas' w is not used. For each table the file has
// tables.NAME.keys, sorted, and tables.NAME.weight with a row for each key.
// Its bytes do not depend on the number of replicas. Load reads it.
func (ts *Tables) Export(ctx context.Context, w io.Writer) error {
	var keySections, weightSections []section
	for _, t := range ts.tables {
		keys, rows := t.shard.Keys(ts.owns)
		left := make([]int64, ts.group.Size())
		left[ts.group.Rank()] = int64(rows)
		if err := collective.AllGather(ctx, ts.group, left, nil); err != nil {
			return err
		}
		total := 0
		for _, n := range left {
			total += int(n)
		}
		keySections = append(keySections, section{
			safetensors.Info{Name: tensorName(t, "keys"), DType: safetensors.I64, Shape: []int{total}},
			func(w io.Writer) error { return ts.mergeRows(ctx, w, t, keys[:rows], slices.Clone(left), false) },
		})
		weightSections = append(weightSections, section{
			safetensors.Info{Name: tensorName(t, "weight"), DType: safetensors.F32, Shape: []int{total, t.Dim}},
			func(w io.Writer) error { return ts.mergeRows(ctx, w, t, keys[:rows], left, true) },
		})
	}
	sections := append(keySections, weightSections...)
	if ts.group.Rank() == 0 {
		return writeSections(w, sections, nil)
	}
	for _, s := range sections {
		if err := s.write(nil); err != nil {
			return err
		}
	}
	return nil
}

// mergeRows writes all replicas' keys, or their weights, in the order of the
// keys. left counts each rank's keys, and is used up. In a round each replica
// shows its next few keys, and those that no unseen key can precede are written.
func (ts *Tables) mergeRows(ctx context.Context, w io.Writer, t *table, keys, left []int64, weights bool) error {
	me, size := ts.group.Rank(), ts.group.Size()
	window := max(streamBytes/(4*t.Dim+8)/size, 16)
	shown := make([]int64, window*size)
	var out bytes.Buffer
	var in []byte
	var order []int64
	for slices.Max(left) > 0 {
		copy(shown[me*window:][:window], keys)
		if err := collective.AllGather(ctx, ts.group, shown, nil); err != nil {
			return err
		}
		ready := nextRound(shown, left)
		mine := keys[:len(ready[me])]
		keys = keys[len(mine):]
		if order = slices.Concat(ready...); !weights {
			if slices.Sort(order); me == 0 {
				if _, err := w.Write(safetensors.Bytes(order)); err != nil {
					return err
				}
			}
			continue
		}
		out.Reset()
		if err := ts.writeRows(&out, t, mine, t.Dim); err != nil {
			return err
		}
		sent, received := make([]int, size), make([]int, size)
		if sent[0], in = out.Len(), in[:0]; me == 0 {
			for rank := range ready {
				received[rank] = len(ready[rank]) * t.Dim * 4
			}
			in = resize(in, len(order)*t.Dim*4)
		}
		if err := collective.AllToAllV(ctx, ts.group, in, received, out.Bytes(), sent); err != nil {
			return err
		}
		if me == 0 {
			if err := writeByKey(w, order, in, t.Dim*4); err != nil {
				return err
			}
		}
	}
	return nil
}

// nextRound returns each rank's keys that are ready, and takes them off left.
func nextRound(shown, left []int64) [][]int64 {
	window := len(shown) / len(left)
	bound := int64(math.MaxInt64)
	for rank, n := range left {
		if n > int64(window) {
			bound = min(bound, shown[(rank+1)*window-1])
		}
	}
	ready := make([][]int64, len(left))
	for rank := range left {
		keys := shown[rank*window:][:min(left[rank], int64(window))]
		n, found := slices.BinarySearch(keys, bound)
		if found {
			n++
		}
		ready[rank], left[rank] = keys[:n], left[rank]-int64(n)
	}
	return ready
}

// writeByKey writes rows of size bytes in the order of their keys.
func writeByKey(w io.Writer, keys []int64, rows []byte, size int) error {
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(keys[a], keys[b]) })
	for _, i := range order {
		if _, err := w.Write(rows[i*size:][:size]); err != nil {
			return err
		}
	}
	return nil
}
