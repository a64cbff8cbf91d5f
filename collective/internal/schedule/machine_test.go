package schedule

import (
	"fmt"
	"math/bits"
)

// A symbol stands for the value of one element.
type symbol struct {
	ranks   uint64 // whose inputs went into it; none means garbage
	order   uint64 // a hash of the tree in which they were combined
	index   int32  // of the element in those inputs
	divided bool
}

func leaf(rank, index int) symbol {
	return symbol{ranks: 1 << rank, order: uint64(rank) + 1, index: int32(index)}
}

// canonical combines symbols as a Combine step promises to.
func canonical(s []symbol) symbol {
	if len(s) == 1 {
		return s[0]
	}
	half := 1 << (bits.Len(uint(len(s)-1)) - 1)
	a, b := canonical(s[:half]), canonical(s[half:])
	if a.ranks == 0 || b.ranks == 0 || a.ranks&b.ranks != 0 || a.index != b.index || a.divided || b.divided {
		panic(fmt.Sprintf("%+v is combined with %+v", a, b))
	}
	return symbol{ranks: a.ranks | b.ranks, index: a.index, order: bits.RotateLeft64(a.order*0x9e3779b97f4a7c15, 31) + b.order*0xbf58476d1ce4e5b9}
}

// A cell is an element of memory, with who used it since which Sync.
type cell struct {
	symbol
	epoch            int
	readers, writers uint64
}

// A job is one call on a machine.
type job struct {
	Call
	sharing Sharing
	radix   int                    // if not negative, forces a leader-based schedule with this radix
	halves  bool                   // forces halving
	pair    func(from, to int) int // the lengths of a varying all-to-all
}

type letter struct {
	job     int
	heard   uint64
	symbols []symbol
}

// A runner is one rank of a machine.
type runner struct {
	*Planner
	job      int
	running  bool
	batch    *Batch
	next     int // step in batch
	in, out  []cell
	scratch  map[[2]int][]cell // by buffer and slot
	heard    uint64            // ranks known to have entered this job
	epoch    int
	compared bool // a Sync has passed in this job
	atSync   bool
	inbox    map[[2]int][]letter // by sender and slot
}

// A machine runs all ranks' schedules on symbols, each as far as it can go at a
// time, and panics at the first broken promise.
type machine struct {
	*Layout
	jobs    []job
	runners []*runner
	results []map[int32]symbol // by job: the first rank's result for each element
	lead    int                // the most chunks by which a sender was ahead
}

func newMachine(l *Layout, jobs []job) *machine {
	m := &machine{Layout: l, jobs: jobs}
	for rank := range l.Node {
		m.runners = append(m.runners, &runner{Planner: NewPlanner(l, rank), scratch: map[[2]int][]cell{}, inbox: map[[2]int][]letter{}})
	}
	for range jobs {
		m.results = append(m.results, map[int32]symbol{})
	}
	return m
}

func (m *machine) run() (err error) {
	var r *runner
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("nodes %v, rank %d, %+v by %s: %v", m.Node, r.rank, m.jobs[min(r.job, len(m.jobs)-1)], r.Algorithm(), problem)
		}
	}()
	for moved := true; moved; {
		moved = false
		for _, r = range m.runners {
			for r.job < len(m.jobs) && m.advance(r) {
				moved = true
			}
		}
	}
	for _, r = range m.runners {
		if r.job < len(m.jobs) {
			panic("deadlock")
		}
		for _, letters := range r.inbox {
			if len(letters) > 0 {
				panic("a message is left over")
			}
		}
	}
	return nil
}

func (m *machine) advance(r *runner) bool {
	switch {
	case !r.running:
		m.begin(r)
	case r.next == len(r.batch.Steps):
		sharing := Private
		if r.next = 0; r.compared {
			sharing = m.jobs[r.job].sharing
		}
		r.batch = r.Next(sharing)
		if r.running = r.batch != nil; !r.running {
			m.end(r)
		}
	case !m.step(r, &r.batch.Steps[r.next]):
		return false
	default:
		r.next++
	}
	return true
}

func (m *machine) step(r *runner, s *Step) bool {
	switch s.Kind {
	case Sync:
		return m.sync(r)
	case Copy:
		m.write(r, s.Dst, m.read(r, s.Src))
	case Combine:
		m.combine(r, s)
	case Send:
		to, key := m.runners[s.Peer], [2]int{r.rank, r.batch.Slot}
		if to.node == r.node || r.local > 1 && !r.compared {
			panic("a Send stays in the node, or precedes the first Sync")
		}
		if to.job == r.job && to.running {
			m.lead = max(m.lead, (r.cursor-to.cursor)/depth)
		}
		to.inbox[key] = append(to.inbox[key], letter{r.job, r.heard, m.read(r, s.Src)})
	case Recv:
		key := [2]int{s.Peer, r.batch.Slot}
		if len(r.inbox[key]) == 0 {
			return false
		}
		l := r.inbox[key][0]
		if r.inbox[key] = r.inbox[key][1:]; l.job != r.job || r.local > 1 && !r.compared {
			panic("a Recv gets another call's message, or precedes the first Sync")
		}
		r.heard |= l.heard
		m.write(r, s.Dst, l.symbols)
	}
	return true
}

func (m *machine) sync(r *runner) bool {
	r.atSync = true
	heard := r.heard
	for _, rank := range m.Ranks[r.node] {
		mate := m.runners[rank]
		if !mate.atSync {
			return false
		}
		if heard |= mate.heard; mate.job != r.job {
			panic("a Sync meets another call's")
		}
	}
	for _, rank := range m.Ranks[r.node] {
		mate := m.runners[rank]
		mate.atSync, mate.compared, mate.heard = false, true, heard
		if mate.epoch++; mate != r {
			mate.next++
		}
	}
	return true
}

func (m *machine) combine(r *runner, s *Step) {
	n := s.Dst[0].Len
	all, column, result := m.read(r, s.Src), make([]symbol, len(s.Src)), make([]symbol, n)
	for _, src := range s.Src {
		if src.Len != n || r.call.Size != r.call.WideSize && src.Buf.Wide() != s.Src[0].Buf.Wide() {
			panic("sources differ in length or type")
		}
	}
	for i := range result {
		for j := range column {
			column[j] = all[j*n+i]
		}
		result[i] = canonical(column)
		if s.Final == s.Dst[0].Buf.Wide() || s.Final && (result[i].divided || result[i].ranks != m.everyone()) {
			panic("a sum is divided or rounded, but not once and at the end")
		}
		result[i].divided = s.Final
	}
	for _, dst := range s.Dst {
		m.write(r, []Ref{dst}, result)
	}
}

func (m *machine) everyone() uint64 { return 1<<len(m.Node) - 1 }

func (m *machine) cells(r *runner, ref Ref) []cell {
	owner := m.runners[m.Ranks[r.node][ref.Place]]
	inPlace := m.jobs[r.job].sharing != Private && r.compared && owner.job == r.job
	if owner != r && (ref.Buf == Temp || ref.Buf <= Out && !inPlace) {
		panic(fmt.Sprintf("%+v is out of reach", ref))
	}
	switch ref.Buf {
	case In:
		return owner.in[ref.Off:][:ref.Len]
	case Out:
		if m.jobs[r.job].sharing == Common {
			panic("a common buffer is used, which ranks that have finished may be writing")
		}
		return owner.out[ref.Off:][:ref.Len]
	}
	limit, key := m.chunkBytes()/r.call.WideSize+len(m.Node), [2]int{int(ref.Buf), r.batch.Slot}
	if ref.Buf == Temp {
		limit = r.batch.Temp
	}
	if ref.Off+ref.Len > limit {
		panic(fmt.Sprintf("%+v is past the end", ref))
	}
	if missing := ref.Off + ref.Len - len(owner.scratch[key]); missing > 0 {
		owner.scratch[key] = append(owner.scratch[key], make([]cell, missing)...)
	}
	return owner.scratch[key][ref.Off:][:ref.Len]
}

// touch panics if two ranks use a cell between the same two Syncs, and one writes.
func (c *cell) touch(r *runner, write bool) {
	if c.epoch != r.epoch {
		c.epoch, c.readers, c.writers = r.epoch, 0, 0
	}
	me := uint64(1) << r.rank
	if c.readers |= me; write {
		c.writers |= me
	}
	if c.writers != 0 && c.readers != me {
		panic("a data race")
	}
}

func (m *machine) read(r *runner, refs []Ref) (symbols []symbol) {
	for _, ref := range refs {
		for i, cells := 0, m.cells(r, ref); i < len(cells); i++ {
			cells[i].touch(r, false)
			symbols = append(symbols, cells[i].symbol)
		}
	}
	return symbols
}

func (m *machine) write(r *runner, refs []Ref, symbols []symbol) {
	for _, ref := range refs {
		for i, cells := 0, m.cells(r, ref); i < len(cells); i++ {
			cells[i].touch(r, true)
			cells[i].symbol, symbols = symbols[0], symbols[1:]
		}
	}
	if len(symbols) > 0 {
		panic("the source is longer than the destination")
	}
}
