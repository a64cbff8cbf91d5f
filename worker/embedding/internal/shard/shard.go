package shard

import (
	"errors"
	"math"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/worker/embedding/internal/store"
)

// NoRow is the slot of a key that has no row.
const NoRow int32 = -1

// NoTime is the last time of a key that was restored without one.
const NoTime int64 = math.MinInt64

// ErrFull means that a key earned a row, and none was left.
var ErrFull = errors.New("no row is left")

// Config describes a shard.
type Config struct {
	Dim  int
	Rows store.Tier
	// Grow is asked before the shard takes its n'th slot, and may refuse.
	Grow func(n int) bool
	// Threshold is the number of occurrences that earns a row. Above 1, they are counted.
	Threshold int
	// Timed records when each key was last seen.
	Timed bool
	// A row starts as Mean plus Deviation times the normal numbers of Init.Sub(key).
	Init            random.Stream
	Mean, Deviation float32
}

// Shard maps keys to rows.
type Shard struct {
	Config
	entries  map[int64]entry
	lastSeen map[int64]int64 // apart from entries, so that only timed tables pay for it
	free     []int32
	slots    int
}

type entry struct{ slot, count int32 }

// New returns an empty shard.
func New(c Config) *Shard {
	return &Shard{Config: c, entries: map[int64]entry{}, lastSeen: map[int64]int64{}}
}

// Find returns a key's slot, or NoRow.
func (s *Shard) Find(key int64) int32 {
	if e, ok := s.entries[key]; ok {
		return e.slot
	}
	return NoRow
}

// History returns how often a key occurred and when it last did, as far as the shard records them.
func (s *Shard) History(key int64) (count, lastSeen int64) {
	return int64(s.entries[key].count), s.lastSeen[key]
}

// Admit records a batch's occurrences of a key and the time of the newest. It
// returns the key's slot, with a new row if it has just earned one, or NoRow.
func (s *Shard) Admit(key, occurrences, time int64) (int32, error) {
	e, known := s.entries[key]
	if s.Timed && (!known || time > s.lastSeen[key]) {
		s.lastSeen[key] = time
	}
	if known && e.slot != NoRow && s.Threshold <= 1 {
		return e.slot, nil
	}
	if !known {
		e.slot = NoRow
	}
	if s.Threshold > 1 {
		e.count = saturate(int64(e.count) + occurrences)
	}
	if e.slot == NoRow && (s.Threshold <= 1 || int(e.count) >= s.Threshold) {
		row, err := s.newRow(&e)
		if err != nil {
			return NoRow, err
		}
		s.Init.Sub(uint64(key)).FillNormal(row[:s.Dim], 0, s.Mean, s.Deviation)
	}
	s.entries[key] = e
	return e.slot, nil
}

// Restore adds a key as it was saved. values is the start of its row, whose rest
// becomes zero, or is empty for a key that has not yet earned one.
func (s *Shard) Restore(key, count, lastSeen int64, values []float32) error {
	if _, known := s.entries[key]; known {
		return fault.Inputf("the key %d is stored twice; a key has one row", key)
	}
	e := entry{slot: NoRow, count: saturate(count)}
	if len(values) > 0 {
		row, err := s.newRow(&e)
		if err != nil {
			return err
		}
		copy(row, values)
	}
	if s.entries[key] = e; s.Timed {
		s.lastSeen[key] = lastSeen
	}
	return nil
}

// newRow gives e a slot, and returns its row, zeroed.
func (s *Shard) newRow(e *entry) ([]float32, error) {
	switch last := len(s.free) - 1; {
	case last >= 0:
		e.slot, s.free = s.free[last], s.free[:last]
	case s.slots < math.MaxInt32 && s.Grow(s.slots+1):
		e.slot = int32(s.slots)
		s.slots++
	default:
		return nil, ErrFull
	}
	row, err := s.Rows.Row(e.slot, store.Replace)
	clear(row)
	return row, err
}

// Evict forgets the keys last seen age or more before now, and returns those
// that had rows. A key with NoTime starts to age now.
func (s *Shard) Evict(now, age int64) []int64 {
	var evicted []int64
	freed := len(s.free)
	for key, seen := range s.lastSeen {
		if seen == NoTime {
			s.lastSeen[key], seen = now, now
		}
		if seen > now || uint64(now-seen) < uint64(age) {
			continue
		}
		if slot := s.entries[key].slot; slot != NoRow {
			s.free, evicted = append(s.free, slot), append(evicted, key)
		}
		delete(s.entries, key)
		delete(s.lastSeen, key)
	}
	slices.Sort(s.free[freed:]) // so that hit rates do not depend on the map's order
	return evicted
}

// Len returns the number of rows in use.
func (s *Shard) Len() int { return s.slots - len(s.free) }

// Keys returns the keys that pass a filter: first the rows' keys, of which there
// are n, and then those still being counted, each part in increasing order.
func (s *Shard) Keys(keep func(int64) bool) (keys []int64, n int) {
	keys = make([]int64, 0, len(s.entries))
	for key, e := range s.entries {
		if !keep(key) {
			continue
		}
		if keys = append(keys, key); e.slot != NoRow {
			keys[n], keys[len(keys)-1] = key, keys[n]
			n++
		}
	}
	slices.Sort(keys[:n])
	slices.Sort(keys[n:])
	return keys, n
}

func saturate(count int64) int32 { return int32(min(count, math.MaxInt32)) }
