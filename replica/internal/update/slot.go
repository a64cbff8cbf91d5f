package update

import (
	"cmp"
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// The kinds of state that a rule may keep for a weight.
const (
	velocity = iota
	firstMoment
	secondMoment
	slotCount
)

// slot describes one state tensor. The zero slot is one that the rule does without.
type slot struct {
	name    string // PyTorch's
	storage optimizer.Storage
	remote  bool
}

func (s slot) exists() bool { return s.name != "" }

func bytesOf(s optimizer.Storage) int {
	if s == optimizer.Float16 {
		return 2
	}
	return 4
}

func slotsOf(cfg Config, t Tensor) [slotCount]slot {
	o := cfg.Optimizer
	var names [slotCount]string
	switch o.Type {
	case optimizer.Adam, optimizer.AdamW, optimizer.LAMB:
		names[firstMoment], names[secondMoment] = "exp_avg", "exp_avg_sq"
	case optimizer.RMSProp:
		names[secondMoment] = "square_avg"
		if o.Centered {
			names[firstMoment] = "grad_avg"
		}
	case optimizer.Adagrad:
		names[secondMoment] = "sum"
	}
	if *o.ValuesFor(t.Name).Momentum != 0 || slices.Contains(o.Variable, "momentum") || o.CombinedAccumulator {
		names[velocity] = "momentum_buffer"
	}
	var slots [slotCount]slot
	for i, storage := range []optimizer.Storage{o.VelocityType, o.FirstMomentType, o.SecondMomentType} {
		if names[i] != "" {
			remote := cfg.OffChip && t.Len*bytesOf(storage) >= cfg.MinRemoteBytes
			slots[i] = slot{name: names[i], storage: cmp.Or(storage, optimizer.Float32), remote: remote}
		}
	}
	return slots
}

// store holds a run of one state tensor, in one of its two slices.
type store struct {
	wide   []float32
	narrow []uint16
	// root is set for a float16 second moment, which is stored as its square
	// root: the squares of ordinary gradients are below float16's range.
	root bool
	// streamed is set when the kernels cannot work in place: the run is copied
	// to the thread's staging area, and back.
	streamed bool
}

func newStore(kind int, s slot, n int) store {
	switch {
	case !s.exists():
		return store{}
	case s.storage == optimizer.Float16:
		return store{narrow: make([]uint16, n), root: kind == secondMoment, streamed: true}
	}
	return store{wide: make([]float32, n), streamed: s.remote}
}

// read copies the elements from offset on to dst. Writing them back changes no bit.
func (s *store) read(k kernel.Set, dst []float32, offset int) {
	if s.narrow == nil {
		copy(dst, s.wide[offset:])
		return
	}
	k.Widen(dst, s.narrow[offset:], kernel.Float16)
	if s.root {
		k.Mul(dst, dst, dst)
	}
}

// write stores src, which it may clobber, from offset on, and reports an overflow.
func (s *store) write(k kernel.Set, src []float32, offset int, r kernel.Rounding) bool {
	if s.narrow == nil {
		copy(s.wide[offset:], src)
		return false
	}
	if s.root {
		k.Sqrt(src, src)
	}
	return k.Narrow(s.narrow[offset:offset+len(src)], src, r)
}
