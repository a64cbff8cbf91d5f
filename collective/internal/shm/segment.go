package shm

import (
	"sync/atomic"
	"time"
	"unsafe"
)

// A Call is what a rank tells its node of the operation that it has entered.
type Call struct {
	Seq       uint64 // counts the segment's calls from 1
	Signature uint64 // equal among ranks that agree on the call
	Count     int64
	Root      int32
	// The package gives these no meaning.
	Op, Form, Type, Reduction uint8
	// The buffers' places in the file; an offset of -1 is private memory.
	In, InLen, Out, OutLen int64
}

// segmentHeader starts a segment's block. Endpoints follow it, and then scratch memory.
type segmentHeader struct {
	id        uint64
	next      int64 // in the hash chain
	endpoints int64
	_         [cacheLine - 24]byte

	arrivals atomic.Uint32 // of processes, in all Syncs so far
	sleepers atomic.Int32
	futex    atomic.Uint32 // it changes whenever sleepers should look
	intents  atomic.Uint32 // of ranks, in all Awaits so far
	detached atomic.Int32  // ranks
	_        [cacheLine - 20]byte
}

type endpointRecord struct {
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
	segmentHeaderSize = int(unsafe.Sizeof(segmentHeader{}))
	endpointSize      = int(unsafe.Sizeof(endpointRecord{}))
)

// A SegmentConfig describes a segment. All its ranks give the same, Here aside.
type SegmentConfig struct {
	ID        uint64
	Endpoints int // ranks in the node
	Scratch   int // bytes for each
	Processes int // that those ranks live in
	Here      int // how many live in this one
	Waiting   Waiting
}

// A segment is this process's view of one.
type segment struct {
	SegmentConfig
	arena        *Arena
	offset       int
	header       *segmentHeader
	records      []endpointRecord
	scratch      []byte
	localBarrier localBarrier
	detached     int // of the ranks in this process
}

// An Endpoint is one rank's place in a segment, for one goroutine at a time.
type Endpoint struct {
	*segment
	// Waits is called when a Sync has to do more than spin.
	Waits func()

	record *endpointRecord
	place  int
	rank   int
	syncs  uint32
	awaits uint32
	// skipYields is the number of waits left in which not to yield, and backoff
	// what it was last set to.
	skipYields, backoff int
	left                time.Duration // when it left its last Sync, on an oversubscribed host
}

// Attach takes a place in a segment, which the first rank to ask for it creates.
func (a *Arena) Attach(config SegmentConfig, place, worldRank int) (*Endpoint, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.segments[config.ID]
	if s == nil {
		var err error
		if s, err = a.openSegment(config); err != nil {
			return nil, err
		}
		a.segments[config.ID] = s
	}
	s.records[place].rank.Store(int64(worldRank) + 1)
	return &Endpoint{segment: s, Waits: func() {}, record: &s.records[place], place: place, rank: worldRank}, nil
}

// Detach ends a rank's use of a segment. The last rank to do so frees the scratch memory.
func (e *Endpoint) Detach() {
	a := e.arena
	if int(e.header.detached.Add(1)) == e.Endpoints {
		discard(a.fd, a.Offset(e.scratch), len(e.scratch))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if e.detached++; e.detached == e.Here {
		delete(a.segments, e.ID)
	}
}

func (a *Arena) openSegment(config SegmentConfig) (*segment, error) {
	config.Scratch = pages(config.Scratch)
	front := pages(segmentHeaderSize + config.Endpoints*endpointSize)
	size := front + config.Endpoints*config.Scratch
	off, err := a.findOrAdd(config, size)
	if err != nil {
		return nil, err
	}
	b, err := a.Bytes(off, size)
	if err != nil {
		return nil, err
	}
	s := &segment{SegmentConfig: config, arena: a, offset: off, header: at[segmentHeader](b), scratch: b[front:]}
	s.records = unsafe.Slice(at[endpointRecord](b[segmentHeaderSize:]), config.Endpoints)
	s.localBarrier.init()
	return s, nil
}

// findOrAdd returns a segment's offset. A process that loses the race to add it
// wastes only address space.
func (a *Arena) findOrAdd(config SegmentConfig, size int) (int, error) {
	var mine *segmentHeader
	var mineOff int
	for chain := a.chain(config.ID); ; {
		first := chain.Load()
		if off, err := a.find(first, config.ID); off != 0 || err != nil {
			return off, err
		}
		if mine == nil {
			off, b, err := a.reserve(size)
			if err != nil {
				return 0, err
			}
			mine, mineOff = at[segmentHeader](b), off
		}
		mine.id, mine.endpoints, mine.next = config.ID, int64(config.Endpoints), first
		if chain.CompareAndSwap(first, int64(mineOff)) {
			return mineOff, nil
		}
	}
}

func (a *Arena) chain(id uint64) *atomic.Int64 {
	return &a.header.segments[id%uint64(len(a.header.segments))]
}

// find returns the offset of a segment in the chain that starts at off, or 0.
func (a *Arena) find(off int64, id uint64) (int, error) {
	for off != 0 {
		b, err := a.Bytes(int(off), segmentHeaderSize)
		if err != nil {
			return 0, err
		}
		if at[segmentHeader](b).id == id {
			break
		}
		off = at[segmentHeader](b).next
	}
	return int(off), nil
}

// Begin publishes a call. The other ranks may read it after the next Sync.
func (e *Endpoint) Begin(c *Call) {
	e.record.calls[c.Seq%2] = *c
	e.record.begun.Store(c.Seq)
	mine := int64(e.offset + segmentHeaderSize + e.place*endpointSize)
	if last := &e.arena.lastEndpoints[e.rank]; last.Load() != mine {
		last.Store(mine)
	}
}

// Prefetch readies the record of a coming call, and scratch memory that it may write. The other ranks
// have read both, and a small call would otherwise spend a fifth of its time getting them back.
func (e *Endpoint) Prefetch(seq uint64, scratch []byte) {
	prefetchForWrite(unsafe.Slice((*byte)(unsafe.Pointer(&e.record.calls[seq%2])), cacheLine))
	prefetchForWrite(scratch)
}

// End records that the rank has finished a call.
func (e *Endpoint) End(seq uint64) { e.record.ended.Store(seq) }

// Call returns what a place has published for a call.
func (e *Endpoint) Call(place int, seq uint64) *Call { return &e.records[place].calls[seq%2] }

// Scratch returns a place's scratch memory.
func (e *Endpoint) Scratch(place int) []byte {
	return e.scratch[place*e.SegmentConfig.Scratch:][:e.SegmentConfig.Scratch]
}

// Behind reports whether a place has yet to reach this endpoint's newest Sync. Any
// goroutine may call it.
func (e *Endpoint) Behind(place int) bool {
	return int32(e.records[place].syncs.Load()-e.record.syncs.Load()) < 0
}

// Syncs returns how many Syncs this endpoint has reached. Any goroutine may call it.
func (e *Endpoint) Syncs() uint32 { return e.record.syncs.Load() }
