package update

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
)

// Piece is a run of one state tensor. It is named and counted as if the state
// were whole, so pieces saved under one layout can be loaded under any other.
type Piece struct {
	// Name is the weight's name, a dot, and PyTorch's name for the state, as in
	// "layers.0.weight.exp_avg".
	Name        string
	Offset, Len int
	// Total is the state tensor's length: the weight's, times the number of
	// groups for a per-replica variable, whose values follow one another.
	Total int
}

// Held returns the state that this replica keeps, and so must load.
func (u *Updater) Held() []Piece { return u.plan.pieces(u.plan.held(u.group.Rank())) }

// Owned returns the part of Held that this replica must save. Over all replicas,
// sharded or not, these cover each element once.
func (u *Updater) Owned() []Piece { return u.plan.pieces(u.plan.owned(u.group.Rank())) }

func (p *Plan) pieces(spans []span) []Piece {
	slices.SortFunc(spans, compareSpans)
	var pieces []Piece
	for _, s := range spans {
		t := &p.tensors[s.tensor]
		for _, slot := range t.slots {
			if slot.exists() {
				pieces = append(pieces, Piece{
					Name:   t.Name + "." + slot.name,
					Offset: s.group*t.Len + s.offset, Len: s.len, Total: p.splits[t.split].count * t.Len,
				})
			}
		}
	}
	return pieces
}

func compareSpans(a, b span) int { return cmp.Or(a.tensor-b.tensor, a.offset-b.offset) }

// StateBytes returns the size of the state that this replica keeps, on chip or off.
func (u *Updater) StateBytes() int {
	total := 0
	for _, c := range u.chunks {
		for _, slot := range u.plan.tensors[c.tensor].slots {
			if slot.exists() {
				total += c.len * bytesOf(slot.storage)
			}
		}
	}
	return total
}

// ReadState copies the named state's elements from offset on to dst, and leaves
// alone those that the replica does not hold. Float16 state is widened, and
// WriteState restores it exactly. A velocity includes its scaling.
func (u *Updater) ReadState(name string, offset int, dst []float32) error {
	return u.visit(name, offset, dst, func(s *store, at int, part []float32) { s.read(u.kernels, part, at) })
}

// WriteState sets the named state's elements from offset on, and skips those
// that the replica does not hold.
func (u *Updater) WriteState(name string, offset int, src []float32) error {
	return u.visit(name, offset, src, func(s *store, at int, part []float32) {
		staged := u.ipus.Pools[0].Buffer(len(part))
		copy(staged, part)
		s.write(u.kernels, staged, at, kernel.Rounding{Format: kernel.Float16, Overflow: kernel.Saturate})
	})
}

// stateID locates a state tensor.
type stateID struct{ tensor, kind int }

// visit calls f for each store that holds a part of values, which start at offset in the named state.
func (u *Updater) visit(name string, offset int, values []float32, f func(s *store, at int, part []float32)) error {
	id, ok := u.states[name]
	if !ok {
		return fmt.Errorf("the optimizer has no state named %s", name)
	}
	t := &u.plan.tensors[id.tensor]
	if total := u.plan.splits[t.split].count * t.Len; offset < 0 || offset+len(values) > total {
		return fmt.Errorf("elements %d to %d lie outside %s, which has %d", offset, offset+len(values), name, total)
	}
	offset -= u.groupIn[t.split] * t.Len
	from := span{tensor: id.tensor, offset: offset - chunkLen}
	i, _ := slices.BinarySearchFunc(u.chunks, from, func(c chunk, s span) int { return compareSpans(c.span, s) })
	for ; i < len(u.chunks) && u.chunks[i].tensor == id.tensor && u.chunks[i].offset < offset+len(values); i++ {
		c := &u.chunks[i]
		if lo, hi := max(c.offset, offset), min(c.offset+c.len, offset+len(values)); lo < hi {
			f(&c.stores[id.kind], lo-c.offset, values[lo-offset:hi-offset])
		}
	}
	return nil
}

// Counters returns the state that is not a tensor.
func (u *Updater) Counters() Counters { return u.counters }

// SetCounters restores what Counters returned.
func (u *Updater) SetCounters(c Counters) { u.counters = c }
