package mesh

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	// readAhead is small, so that most of a large frame is read into its place.
	readAhead = 4 << 10
	// idleDelay is how long a background reader or a [pacer] stands aside after a Recv.
	idleDelay = 4 * time.Millisecond
)

// An inbound is a byte stream of frames from one member, each after its length.
//
// A rank that waits for data reads the stream itself, straight into its buffer,
// which saves a copy and two wake-ups. A background reader takes over when no
// rank has done so for a moment, and at once when a write of this process would
// block, since the other end may be writing too.
type inbound struct {
	from   *peer
	socket *pollingReader
	in     *bufio.Reader
	turn   chan struct{} // holds a token while nobody reads
	wanted atomic.Bool   // by a Recv, since the background reader last looked
	urgent chan struct{}
}

func (r receiver) Stream(member int, stream io.Reader) {
	p := r.peer(member)
	s := &inbound{from: p, socket: newPollingReader(stream), turn: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
	s.in = bufio.NewReaderSize(s.socket, readAhead)
	if _, err := s.in.Peek(1); err != nil {
		return // the member gave up dialling, and may try again
	}
	s.turn <- struct{}{}
	p.inbound.Store(s)
	timer := time.NewTimer(idleDelay)
	for p.present.Err() == nil {
		<-s.turn
		s.read(nil)
		for s.wanted.Swap(false) {
			timer.Reset(idleDelay)
			select {
			case <-timer.C:
			case <-s.urgent:
				s.wanted.Store(false)
			case <-r.ctx.Done():
			}
		}
	}
}

func (r receiver) Blocked() {
	for i := range r.peers {
		if p := r.peers[i].Load(); p != nil && p.inbound.Load() != nil {
			signal(p.inbound.Load().urgent)
		}
	}
}

// read takes one frame, and gives up the turn. The frame goes straight to want,
// if that is where it belongs, and is otherwise delivered.
func (s *inbound) read(want *request) {
	s.socket.on = want != nil && s.from.mesh.polls.Load()
	if s.from.present.Err() == nil {
		switch err := s.readFrame(want); {
		case errors.Is(err, io.EOF):
			s.from.end(ErrLost)
		case err != nil:
			s.from.end(fmt.Errorf("%w: %w", ErrLost, err))
		}
	}
	s.turn <- struct{}{}
}

func (s *inbound) readFrame(want *request) error {
	size, err := binary.ReadUvarint(s.in)
	if err != nil || size < headerSize || size > largestFrame {
		return cmp.Or(err, errBadFrame)
	}
	front, err := s.in.Peek(headerSize)
	if err != nil {
		return err
	}
	m, length := s.from.mesh, int(size)
	h, _, ok := m.checkSequence(front)
	if !ok {
		return errBadFrame
	}
	_, _ = s.in.Discard(headerSize) // it has been peeked at
	if length -= headerSize; want != nil && h.kind == data && h.stream == want.stream {
		return want.fill(h.value, length, func(part []byte) error {
			_, err := io.ReadFull(s.in, part)
			return err
		})
	}
	buffer := getBuffer(length)
	a := arrival{signature: h.value, payload: buffer.bytes, pooled: buffer}
	if _, err := io.ReadFull(s.in, a.payload); err != nil {
		return err
	}
	m.dispatch(s.from, h, a)
	return nil
}
