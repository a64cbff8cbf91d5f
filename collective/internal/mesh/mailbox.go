package mesh

import (
	"context"
	"slices"
	"sync"
)

type arrival struct {
	signature uint64
	payload   []byte
	recycle   func()
}

// A mailbox holds a stream's frames for its one reader.
type mailbox struct {
	mu    sync.Mutex
	queue []arrival
	bell  chan struct{}
}

func (m *Mesh) mailbox(s Stream) *mailbox {
	m.mu.Lock()
	defer m.mu.Unlock()
	box := m.boxes[s]
	if box == nil {
		box = &mailbox{bell: make(chan struct{}, 1)}
		m.boxes[s] = box
	}
	return box
}

func (b *mailbox) put(a arrival) {
	b.mu.Lock()
	b.queue = append(b.queue, a)
	b.mu.Unlock()
	select {
	case b.bell <- struct{}{}:
	default:
	}
}

func (b *mailbox) poll() (arrival, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		return arrival{}, false
	}
	first := b.queue[0]
	b.queue = slices.Delete(b.queue, 0, 1)
	return first, true
}

// take waits for the next frame. What a member sent before it went still counts.
func (b *mailbox) take(ctx context.Context, from *peer) (arrival, error) {
	for {
		gone := from.present.Err() != nil
		if a, ok := b.poll(); ok {
			return a, nil
		}
		if gone {
			return arrival{}, context.Cause(from.present)
		}
		select {
		case <-b.bell:
		case <-from.present.Done():
		case <-ctx.Done():
			return arrival{}, ctx.Err()
		}
	}
}
