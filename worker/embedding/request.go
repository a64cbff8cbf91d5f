package embedding

import (
	"github.com/polaunch/polaunch/internal/fault"
)

// request is what a replica asks of one table in a step.
type request struct {
	distinct keySet
	places   []place // by distinct key
	ids      []int32 // the batch's keys, bag after bag, as distinct keys
	ends     []int32 // of each bag in ids, by column and sample
	starts   []int   // by distinct key, where its values lie in the buffer at hand
}

// place is where a key lies in the buckets of an exchange.
type place struct{ peer, position int32 }

// collect finds a table's distinct keys in a batch, and the sizes of their buckets.
func (ts *Tables) collect(t *table, batch Batch) error {
	r := &t.request
	r.distinct.reset()
	r.ids, r.ends, r.places = r.ids[:0], r.ends[:0], r.places[:0]
	for _, column := range batch.Columns[t.firstColumn:][:len(t.Columns)] {
		for sample := range ts.samples {
			var time int64
			if len(batch.Times) > 0 {
				time = batch.Times[sample]
			}
			for _, key := range column.Keys[column.Offsets[sample]:column.Offsets[sample+1]] {
				if key != NoKey {
					r.ids = append(r.ids, r.distinct.add(key, 1, time))
				}
			}
			r.ends = append(r.ends, int32(len(r.ids)))
		}
	}
	return ts.bucket(t)
}

// bucket places each distinct key with its owner. A replicated table's keys are
// placed with this replica, and every other gets a copy of that bucket.
func (ts *Tables) bucket(t *table) error {
	size := func(peer int) *int64 { return &ts.asked[peer*len(ts.tables)+t.index] }
	for peer := range ts.group.Size() {
		*size(peer) = 0
	}
	var largest int64
	for _, key := range t.request.distinct.keys {
		peer := ts.group.Rank()
		if !t.Replicated {
			peer = ts.owner(key)
		}
		n := size(peer)
		t.request.places = append(t.request.places, place{int32(peer), int32(*n)})
		*n++
		largest = max(largest, *n)
	}
	if t.sendCount > 0 && largest > int64(t.sendCount) {
		return fault.Inputf("table %s: a batch has %d distinct keys for one replica, but send_count is %d; raise it to at least %[2]d, or leave it out for dynamic shapes",
			t.Name, largest, t.sendCount)
	}
	for peer := range ts.group.Size() {
		if t.sendCount > 0 {
			*size(peer) = int64(t.sendCount)
		} else if t.Replicated {
			*size(peer) = largest
		}
	}
	return nil
}

// pack writes a table's entries into the outgoing buckets.
func (ts *Tables) pack(t *table) {
	r, out, words := &t.request, &ts.keys.out, ts.words(t)
	for peer := 0; t.sendCount > 0 && peer < ts.group.Size(); peer++ {
		bucket := out.bucket(peer, t)
		for i := range bucket {
			bucket[i] = NoKey
		}
	}
	for id, at := range locate(ts, t, out, words) {
		if out.data[at] = r.distinct.keys[id]; words > 1 {
			out.data[at+1], out.data[at+2] = r.distinct.occurrences[id], r.distinct.newest[id]
		}
	}
	replicate(ts, t, out)
}

// locate returns where each distinct key's values start in a buffer of the asking side.
func locate[T int64 | float32](ts *Tables, t *table, b *buckets[T], width int) []int {
	r := &t.request
	r.starts = resize(r.starts, len(r.places))
	for id, p := range r.places {
		r.starts[id] = b.starts[int(p.peer)*len(ts.tables)+t.index] + int(p.position)*width
	}
	return r.starts
}

// replicate copies this replica's bucket of a replicated table to all its others.
func replicate[T int64 | float32](ts *Tables, t *table, b *buckets[T]) {
	for peer := 0; t.Replicated && peer < ts.group.Size(); peer++ {
		copy(b.bucket(peer, t), b.bucket(ts.group.Rank(), t))
	}
}

// eachBag calls f with each bag's distinct keys, and its part of a buffer shaped like the output.
func (ts *Tables) eachBag(t *table, pooled []float32, f func(ids []int32, values []float32)) {
	r, width := &t.request, len(pooled)/max(ts.samples, 1)
	var start int32
	for column := range t.Columns {
		for sample, end := range r.ends[column*ts.samples:][:ts.samples] {
			f(r.ids[start:end], pooled[sample*width+t.offset+column*t.Dim:][:t.Dim])
			start = end
		}
	}
}

// pool adds up each bag's rows, in the order of its keys.
func (ts *Tables) pool(t *table, out []float32) {
	rows, starts := ts.rows.in.data, locate(ts, t, &ts.rows.in, t.Dim)
	mean := t.Pooling == "mean"
	ts.eachBag(t, out, func(ids []int32, sum []float32) {
		clear(sum)
		for _, id := range ids {
			add(sum, rows[starts[id]:])
		}
		if mean && len(ids) > 1 {
			ts.kernels.DivScalar(sum, sum, float32(len(ids)))
		}
	})
}

// unpool sums each distinct key's gradients into the outgoing buckets, in the order of the bags.
func (ts *Tables) unpool(t *table, gradient []float32) {
	sums, starts := ts.gradients.out.data, locate(ts, t, &ts.gradients.out, t.Dim)
	mean := t.Pooling == "mean"
	ts.eachBag(t, gradient, func(ids []int32, g []float32) {
		for _, id := range ids {
			if sum := sums[starts[id]:][:len(g)]; mean {
				ts.kernels.AddScaled(sum, sum, g, 1/float32(len(ids)))
			} else {
				add(sum, g)
			}
		}
	})
	replicate(ts, t, &ts.gradients.out)
}

// add adds the start of x to sum. Rows are too short to repay a call to a vector kernel.
func add(sum, x []float32) {
	for i, v := range x[:len(sum)] {
		sum[i] += v
	}
}
