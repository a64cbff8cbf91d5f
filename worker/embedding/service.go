package embedding

import (
	"slices"

	"github.com/polaunch/polaunch/worker/embedding/internal/shard"
	"github.com/polaunch/polaunch/worker/embedding/internal/store"
)

// service is what all replicas ask of one replica's shard in a step.
type service struct {
	distinct keySet
	ids      []int32   // each received key as a distinct key, in rank order
	counts   []int     // of received keys by peer, without the padding after them
	slots    []int32   // by distinct key
	values   []float32 // by distinct key: its weights, and later its gradient
}

// serve answers the keys that arrived for a table. The tiers see each key once.
func (ts *Tables) serve(t *table) error {
	s := &t.service
	ts.merge(t)
	s.slots, s.values = resize(s.slots, len(s.distinct.keys)), resize(s.values, len(s.distinct.keys)*t.Dim)
	for id, key := range s.distinct.keys {
		var err error
		if !ts.training {
			s.slots[id] = t.shard.Find(key)
		} else if s.slots[id], err = t.shard.Admit(key, s.distinct.occurrences[id], s.distinct.newest[id]); err != nil {
			return err
		}
		weights := s.values[id*t.Dim:][:t.Dim]
		if s.slots[id] == shard.NoRow {
			clear(weights)
		} else if err := t.shard.Rows.Read(s.slots[id], weights, store.Lookup); err != nil {
			return err
		}
	}
	s.eachEntry(t, &ts.rows.out, func(entry, weights []float32) { copy(entry, weights) })
	return nil
}

func (ts *Tables) merge(t *table) {
	s, words := &t.service, ts.words(t)
	s.distinct.reset()
	s.ids, s.counts = s.ids[:0], s.counts[:0]
	for peer := range ts.group.Size() {
		bucket, before := ts.keys.in.bucket(peer, t), len(s.ids)
		for at := 0; at < len(bucket) && bucket[at] != NoKey; at += words {
			var occurrences, time int64
			if words > 1 {
				occurrences, time = bucket[at+1], bucket[at+2]
			}
			s.ids = append(s.ids, s.distinct.add(bucket[at], occurrences, time))
		}
		s.counts = append(s.counts, len(s.ids)-before)
	}
}

// eachEntry calls f, in rank order, with each received key's entry in b and its
// distinct key's values. It skips the peers for which b has no bucket.
func (s *service) eachEntry(t *table, b *buckets[float32], f func(entry, values []float32)) {
	ids := s.ids
	for peer, n := range s.counts {
		if bucket := b.bucket(peer, t); len(bucket) > 0 {
			for i, id := range ids[:n] {
				f(bucket[i*t.Dim:][:t.Dim], s.values[int(id)*t.Dim:][:t.Dim])
			}
		}
		ids = ids[n:]
	}
}

// updateRows sums the gradients that arrived for a table, and updates each row once.
func (ts *Tables) updateRows(t *table, rule *shard.Rule) error {
	s := &t.service
	s.eachEntry(t, &ts.gradients.in, func(entry, sum []float32) { add(sum, entry) })
	// Backwards, so that a cache smaller than the batch starts with the rows that it still has.
	for id := len(s.slots) - 1; id >= 0; id-- {
		gradient := s.values[id*t.Dim:][:t.Dim]
		if s.slots[id] == shard.NoRow || slices.Contains(t.PaddingKeys, s.distinct.keys[id]) {
			clear(gradient)
			continue
		}
		row, err := t.shard.Rows.Row(s.slots[id], store.Modify)
		if err != nil {
			return err
		}
		rule.Apply(ts.kernels, row, gradient)
	}
	return nil
}
