package embedding

import "math/bits"

// keySet numbers distinct keys in the order in which they first occur. Every key
// of a batch passes through it, so it has a hash table that is quicker than a map.
type keySet struct {
	keys        []int64
	occurrences []int64
	newest      []int64
	cells       []int32 // a key's number plus 1, or 0; a power of two long, and at most half full
}

func (s *keySet) reset() {
	if s.cells == nil {
		s.cells = make([]int32, 16)
	}
	clear(s.cells)
	s.keys, s.occurrences, s.newest = s.keys[:0], s.occurrences[:0], s.newest[:0]
}

func (s *keySet) add(key, occurrences, time int64) int32 {
	cell := s.find(key)
	if id := *cell - 1; id >= 0 {
		s.occurrences[id] += occurrences
		s.newest[id] = max(s.newest[id], time)
		return id
	}
	s.keys, s.occurrences, s.newest = append(s.keys, key), append(s.occurrences, occurrences), append(s.newest, time)
	if *cell = int32(len(s.keys)); 2*len(s.keys) > len(s.cells) {
		s.cells = make([]int32, 2*len(s.cells))
		for id, key := range s.keys {
			*s.find(key) = int32(id + 1)
		}
	}
	return int32(len(s.keys) - 1)
}

// find returns a key's cell, or the empty one that it would take.
func (s *keySet) find(key int64) *int32 {
	// Two rounds, so that evenly spaced keys do not crowd together.
	const odd = 0x9e3779b97f4a7c15
	hi, lo := bits.Mul64(uint64(key), odd)
	hi, lo = bits.Mul64(hi^lo, odd)
	for at := hi ^ lo; ; at++ {
		if cell := &s.cells[at&uint64(len(s.cells)-1)]; *cell == 0 || s.keys[*cell-1] == key {
			return cell
		}
	}
}
