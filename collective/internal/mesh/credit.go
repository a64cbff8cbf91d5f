package mesh

import (
	"context"
	"math/bits"
	"sync"
)

// Every member starts with the transport's window, which is small in a large world. A receiver
// doubles the window of a member that keeps sending, out of Config.SpareCredit. Large worlds use
// schedules in which a member hears from a logarithmic number of others, so each gets such a share.

// A creditPool is a receiver's account of its spare credit.
type creditPool struct {
	mu      sync.Mutex
	lent    int
	senders int // that have used up a part of their window
}

// A creditLine is a receiver's account with one sender. Only the delivering goroutine uses it.
type creditLine struct {
	unreturned int // bytes that have arrived
	borrowed   int // of the pool
	active     bool
}

// arrived returns the credit to send after a frame of so many bytes, if any is due.
func (m *Mesh) arrived(line *creditLine, bytes int) (credit int) {
	window := m.window + line.borrowed
	if line.unreturned += bytes; line.unreturned < window/4 {
		return 0
	}
	pool := &m.pool
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if !line.active {
		line.active = true
		pool.senders++
	}
	share := m.SpareCredit / max(pool.senders, bits.Len(uint(m.Members)))
	// A sender that has more than its share gets back only a part of what it has used.
	change := max(min(share-line.borrowed, window, m.SpareCredit-pool.lent), -line.unreturned/2)
	credit, line.unreturned = line.unreturned+change, 0
	line.borrowed, pool.lent = line.borrowed+change, pool.lent+change
	return credit
}

// takeCredit returns how many of size bytes may go now, in frames of room bytes. It waits for
// no more than half of the least window: under a quarter may be owed, so that and its headers always fit.
func (p *peer) takeCredit(ctx context.Context, size, room int) (int, error) {
	framed := func(size int) int64 { return int64(size + headerSize*max((size+room-1)/room, 1)) }
	for sure := p.mesh.window / 2; ; size = max(size/2, sure) {
		if p.credits.TryAcquire(framed(size)) {
			return size, nil
		} else if size <= sure {
			break
		}
	}
	p.mesh.pacer.begin()
	defer p.mesh.pacer.end()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.present, func() { cancel(context.Cause(p.present)) })()
	if p.credits.Acquire(ctx, framed(size)) != nil {
		return 0, context.Cause(ctx)
	}
	return size, nil
}
