package shm

import (
	"sync/atomic"
	"time"
	"unsafe"
)

// A Call is what a rank tells its node of the operation that it has entered.
type Call struct {
	Seq       uint64 // counts the lane's calls from 1
	Signature uint64 // equal among ranks that agree on the call
	Count     int64
	Root      int32
	// The package gives these no meaning.
	Op, Form, Type, Reduction uint8
	// The buffers' places in the file; an offset of -1 is private memory.
	In, InLen, Out, OutLen int64
}

// laneHeader starts a lane's block. Seats follow it, and then scratch memory.
type laneHeader struct {
	id    uint64
	next  int64 // in the hash chain
	seats int64
	_     [cacheLine - 24]byte

	arrivals atomic.Uint32 // of processes, in all Syncs so far
	sleepers atomic.Int32
	alarm    atomic.Uint32 // the futex; it changes whenever sleepers should look
	_        [cacheLine - 12]byte
}

type seatRecord struct {
	// Calls take the two in turn: a rank can be one call ahead of a peer that is
	// still reading, but not two.
	calls [2]Call
	rank  atomic.Int64  // in the world, plus 1
	begun atomic.Uint64 // the newest Seq
	ended atomic.Uint64
	syncs atomic.Uint32
	_     [2*cacheLine - 28]byte
}

const (
	laneHeaderSize = int(unsafe.Sizeof(laneHeader{}))
	seatSize       = int(unsafe.Sizeof(seatRecord{}))
)

// A Shape describes a lane. All its ranks give the same, Here aside.
type Shape struct {
	ID        uint64
	Seats     int // ranks in the node
	Scratch   int // bytes for each
	Processes int // that those ranks live in
	Here      int // how many live in this one
	Waiting   Waiting
}

// A lane is this process's view of one.
type lane struct {
	Shape
	arena   *Arena
	offset  int
	header  *laneHeader
	records []seatRecord
	scratch []byte
	gate    gate
}

// A Seat is one rank's place in a lane, for one goroutine at a time.
type Seat struct {
	*lane
	record *seatRecord
	place  int
	rank   int
	syncs  uint32
	// abstain is the number of waits left in which not to yield, and wariness
	// what it was last set to.
	abstain, wariness int
	left              time.Duration // when it left its last Sync, on a crowded host
}

// Sit takes a place in a lane, which the first rank to ask for it creates.
func (a *Arena) Sit(shape Shape, place, worldRank int) (*Seat, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	l := a.lanes[shape.ID]
	if l == nil {
		var err error
		if l, err = a.openLane(shape); err != nil {
			return nil, err
		}
		a.lanes[shape.ID] = l
	}
	l.records[place].rank.Store(int64(worldRank) + 1)
	return &Seat{lane: l, record: &l.records[place], place: place, rank: worldRank}, nil
}

func (a *Arena) openLane(shape Shape) (*lane, error) {
	shape.Scratch = pages(shape.Scratch)
	front := pages(laneHeaderSize + shape.Seats*seatSize)
	size := front + shape.Seats*shape.Scratch
	off, err := a.findOrAdd(shape, size)
	if err != nil {
		return nil, err
	}
	b, err := a.Bytes(off, size)
	if err != nil {
		return nil, err
	}
	l := &lane{Shape: shape, arena: a, offset: off, header: at[laneHeader](b), scratch: b[front:]}
	l.records = unsafe.Slice(at[seatRecord](b[laneHeaderSize:]), shape.Seats)
	l.gate.init()
	return l, nil
}

// findOrAdd returns a lane's offset. A process that loses the race to add it
// wastes only address space.
func (a *Arena) findOrAdd(shape Shape, size int) (int, error) {
	var mine *laneHeader
	var mineOff int
	for chain := a.chain(shape.ID); ; {
		first := chain.Load()
		if off, err := a.find(first, shape.ID); off != 0 || err != nil {
			return off, err
		}
		if mine == nil {
			off, b, err := a.reserve(size)
			if err != nil {
				return 0, err
			}
			mine, mineOff = at[laneHeader](b), off
		}
		mine.id, mine.seats, mine.next = shape.ID, int64(shape.Seats), first
		if chain.CompareAndSwap(first, int64(mineOff)) {
			return mineOff, nil
		}
	}
}

func (a *Arena) chain(id uint64) *atomic.Int64 {
	return &a.header.lanes[id%uint64(len(a.header.lanes))]
}

// find returns the offset of a lane in the chain that starts at off, or 0.
func (a *Arena) find(off int64, id uint64) (int, error) {
	for off != 0 {
		b, err := a.Bytes(int(off), laneHeaderSize)
		if err != nil {
			return 0, err
		}
		if at[laneHeader](b).id == id {
			break
		}
		off = at[laneHeader](b).next
	}
	return int(off), nil
}

// Begin publishes a call. The other ranks may read it after the next Sync.
func (s *Seat) Begin(c *Call) {
	s.record.calls[c.Seq%2] = *c
	s.record.begun.Store(c.Seq)
	mine := int64(s.offset + laneHeaderSize + s.place*seatSize)
	if last := &s.arena.lastSeats[s.rank]; last.Load() != mine {
		last.Store(mine)
	}
}

// End records that the rank has finished a call.
func (s *Seat) End(seq uint64) { s.record.ended.Store(seq) }

// Call returns what a place has published for a call.
func (s *Seat) Call(place int, seq uint64) *Call { return &s.records[place].calls[seq%2] }

// Scratch returns a place's scratch memory.
func (s *Seat) Scratch(place int) []byte {
	return s.scratch[place*s.Shape.Scratch:][:s.Shape.Scratch]
}

// Behind reports whether a place has yet to reach this seat's newest Sync. Any
// goroutine may call it.
func (s *Seat) Behind(place int) bool {
	return int32(s.records[place].syncs.Load()-s.record.syncs.Load()) < 0
}

// Syncs returns how many Syncs this seat has reached. Any goroutine may call it.
func (s *Seat) Syncs() uint32 { return s.record.syncs.Load() }
