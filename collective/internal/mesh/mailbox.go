package mesh

import (
	"maps"
	"slices"
	"sync"
)

// An arrival is a frame's payload.
type arrival struct {
	signature uint64
	payload   []byte
	pooled    *buffer // what to give back, or nil
}

// moveTo copies the payload to a request, and lets go of it.
func (a arrival) moveTo(r *request) {
	_ = r.fill(a.signature, len(a.payload), func(part []byte) error {
		a.payload = a.payload[copy(part, a.payload):]
		return nil
	})
	a.pooled.release()
}

// A mailbox holds the frames that came before their stream's one reader.
type mailbox struct {
	pacer *pacer
	wake  chan struct{}

	mu      sync.Mutex
	queue   []arrival
	next    int // those before it have been served
	offered *request
}

func (m *Mesh) mailbox(s Stream) *mailbox {
	m.mu.Lock()
	defer m.mu.Unlock()
	box := m.boxes[s]
	if box == nil {
		box = &mailbox{pacer: &m.pacer, wake: make(chan struct{}, 1)}
		m.boxes[s] = box
	}
	return box
}

// Forget drops the mailboxes of a rank that has closed a group.
func (m *Mesh) Forget(group uint64, rank int) {
	if m.direct != nil {
		m.direct.Forget(group, rank)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.boxes, func(s Stream, _ *mailbox) bool { return s.Group == group && s.To == uint32(rank) })
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (b *mailbox) put(a arrival) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.offered == nil {
		b.queue = append(b.queue, a)
	} else if a.moveTo(b.offered); !b.offered.done {
		return
	}
	b.endOffer()
	signal(b.wake)
}

// serve gives the oldest frame, if there is one, to a request.
func (b *mailbox) serve(r *request) bool {
	b.mu.Lock()
	if len(b.queue) == 0 {
		b.mu.Unlock()
		return false
	}
	a := b.queue[b.next]
	b.queue[b.next] = arrival{}
	if b.next++; 2*b.next >= len(b.queue) {
		b.queue, b.next = slices.Delete(b.queue, 0, b.next), 0
	}
	b.mu.Unlock()
	a.moveTo(r)
	return true
}

// offer lets frames go straight to a request until it is done or withdrawn,
// unless some have come meanwhile. Either way wake will be signalled.
func (b *mailbox) offer(r *request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		b.offered = r
		b.pacer.begin()
	}
}

// withdraw returns once nothing more is written to the offered request.
func (b *mailbox) withdraw() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endOffer()
}

func (b *mailbox) endOffer() {
	if b.offered != nil {
		b.offered = nil
		b.pacer.end()
	}
}
