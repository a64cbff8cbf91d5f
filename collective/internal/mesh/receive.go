package mesh

import (
	"context"
	"fmt"
)

// A request is a Recv in progress.
type request struct {
	stream    Stream
	signature uint64
	parts     [][]byte // what is still to be filled
	filled    func()
	done      bool
	err       error
}

// fill takes a frame of n bytes, by calling read for each piece of the buffers.
func (r *request) fill(signature uint64, n int, read func([]byte) error) error {
	room := total(r.parts)
	if signature != r.signature || n > room {
		r.done, r.err = true, ErrDisagree
		return read(make([]byte, n)) // the frames that follow will explain
	}
	for left := n; left > 0; {
		piece := min(left, len(r.parts[0]))
		if err := read(r.parts[0][:piece]); err != nil {
			return err
		}
		if left, r.parts[0] = left-piece, r.parts[0][piece:]; len(r.parts[0]) == 0 {
			if r.parts = r.parts[1:]; r.filled != nil {
				r.filled()
			}
		}
	}
	r.done = n == room
	return nil
}

// Recv fills the parts from a stream's next message. It may change the list.
// Unless filled is nil, it calls that after each part, before it writes to the
// next, and perhaps on another goroutine. What a member sent before it went still counts.
func (m *Mesh) Recv(ctx context.Context, member int, s Stream, signature uint64, parts [][]byte, filled func()) error {
	p := m.peer(member)
	if m.isLong(parts) && p.receivesDirectly(ctx) {
		return m.direct.Recv(ctx, member, s, signature, parts, filled)
	}
	box := m.mailbox(s)
	r := &request{stream: s, signature: signature, parts: parts, filled: filled}
	for !r.done {
		var turn chan struct{}
		in := p.inbound.Load()
		if in != nil {
			in.wanted.Store(true)
			turn = in.turn
		}
		gone := p.present.Err() != nil
		if box.serve(r) {
			continue
		}
		if gone {
			return context.Cause(p.present)
		}
		if m.paced() {
			box.offer(r)
		}
		select {
		case <-turn:
			if box.serve(r) { // the last reader left it there
				turn <- struct{}{}
			} else {
				in.read(r)
			}
		case <-box.wake:
		case <-p.present.Done():
		case <-ctx.Done():
			box.withdraw()
			return ctx.Err()
		}
		box.withdraw()
	}
	return r.err
}

// receiver keeps the transport's entry points out of Mesh's methods.
type receiver struct{ *Mesh }

func (r receiver) Broken(err error) { r.Config.Broken(-1, err) }

func (r receiver) Deliver(frame []byte, pooled *buffer) {
	h, p, ok := r.checkSequence(frame)
	if !ok {
		return
	}
	if len(frame) >= longFrame && r.paced() {
		r.pacer.await()
	}
	r.dispatch(p, h, arrival{signature: h.value, payload: frame[headerSize:], pooled: pooled})
	if h.kind != data {
		return
	}
	if due := r.arrived(&p.line, len(frame)); due > 0 {
		go p.sendControl(r.ctx, header{kind: credit, value: uint64(due)}, nil)
	}
}

// checkSequence checks that a frame is the next one from its sender.
func (m *Mesh) checkSequence(frame []byte) (header, *peer, bool) {
	h, err := parseHeader(frame, m.Members)
	if err != nil {
		m.Broken(-1, err)
		return h, nil, false
	}
	p := m.peer(h.sender)
	if due := p.received.Load(); h.seq != due {
		m.Broken(h.sender, fmt.Errorf("a frame was lost: number %d arrived when %d was due", h.seq, due))
		return h, nil, false
	}
	p.received.Add(1)
	return h, p, true
}

func (m *Mesh) dispatch(from *peer, h header, a arrival) {
	if h.kind == data {
		m.mailbox(h.stream).put(a)
	} else {
		m.handleControl(from, h, a.payload)
	}
}
