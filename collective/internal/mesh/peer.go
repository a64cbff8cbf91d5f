package mesh

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// absenceGrace is how long a member that once listened may seem absent. In a NATS
	// cluster, news of a subscription takes a moment to reach every server.
	absenceGrace = 2 * time.Second
	// burst is the most data that goes out before other streams have a turn.
	burst = 2 << 20
)

// A peer is the state of the traffic with one other member.
type peer struct {
	mesh    *Mesh
	member  int
	credits *semaphore.Weighted
	link    atomic.Pointer[Link]

	turn  *semaphore.Weighted // guards dialling, writing and the fields below
	sent  uint64
	front []byte
	parts [][]byte

	inbound  atomic.Pointer[inbound]
	received atomic.Uint64 // frames
	line     creditLine
	routes   routes

	present context.Context // its cause says why the member will send no more
	end     context.CancelCauseFunc
}

func (m *Mesh) peer(member int) *peer {
	if p := m.peers[member].Load(); p != nil {
		return p
	}
	p := &peer{mesh: m, member: member, credits: semaphore.NewWeighted(math.MaxInt64), turn: semaphore.NewWeighted(1)}
	p.credits.TryAcquire(math.MaxInt64 - int64(m.window)) // the receiver may raise it
	p.routes.inKnown = make(chan struct{})
	p.present, p.end = context.WithCancelCause(context.Background())
	m.peers[member].CompareAndSwap(nil, p)
	return m.peers[member].Load()
}

// connect returns the link, dialling until the member is there.
func (p *peer) connect(ctx context.Context) (Link, error) {
	if link := p.link.Load(); link != nil {
		return *link, nil
	}
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.turn.Release(1)
	var waited time.Duration
	for pause := time.Millisecond; p.link.Load() == nil; pause = min(2*pause, 100*time.Millisecond) {
		link, err := p.mesh.Transport.Dial(ctx, p.member)
		if err == nil {
			p.link.Store(&link)
			break
		}
		if p.mesh.joined.Load() {
			waited += pause
		}
		if !errors.Is(err, ErrAbsent) || waited > absenceGrace || p.mesh.closing.Load() {
			return nil, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, err
		}
	}
	return *p.link.Load(), nil
}

// sendData sends one burst of frames from the front of parts, and returns the rest.
func (p *peer) sendData(ctx context.Context, h header, parts [][]byte) ([][]byte, error) {
	if p.present.Err() != nil {
		return nil, context.Cause(p.present)
	}
	link, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	room := link.MaxFrame() - headerSize
	size := min(total(parts), burst)
	if p.mesh.window > 0 {
		if size, err = p.takeCredit(ctx, size, room); err != nil {
			return nil, err
		}
	}
	return p.write(ctx, link, h, parts, size)
}

// write sends the first n bytes of parts in as few frames as hold them, and returns the rest.
func (p *peer) write(ctx context.Context, link Link, h header, parts [][]byte, n int) ([][]byte, error) {
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.turn.Release(1)
	room := link.MaxFrame() - headerSize
	for ; ; n -= room {
		h.sender, h.seq = p.mesh.Self, p.sent
		p.sent++
		p.front = h.append(p.front[:0])
		p.parts, parts = moveBytes(append(p.parts[:0], p.front), parts, min(n, room))
		if err := link.Write(p.parts, n > room); err != nil || n <= room {
			return parts, err
		}
	}
}

// moveBytes moves the first n bytes of one list of parts to the end of another.
func moveBytes(to, from [][]byte, n int) (longer, shorter [][]byte) {
	for len(from) > 0 && len(from[0]) <= n {
		to, n, from = append(to, from[0]), n-len(from[0]), from[1:]
	}
	if n > 0 {
		to, from[0] = append(to, from[0][:n]), from[0][n:]
	}
	return to, from
}

// sendControl sends a control frame, which needs no credit and is cut short if it does
// not fit. Its loss shows in the next sequence number, or else the member is gone.
func (p *peer) sendControl(ctx context.Context, h header, payload []byte) {
	if link, err := p.connect(ctx); err == nil {
		_, _ = p.write(ctx, link, h, [][]byte{payload}, min(len(payload), link.MaxFrame()-headerSize))
	}
}
