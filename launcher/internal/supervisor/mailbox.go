package supervisor

import "sync"

// mailbox queues work for the event loop. Posting never blocks, because gossip
// posts under its own lock.
type mailbox struct {
	ready chan struct{}
	mu    sync.Mutex
	queue []func()
}

func newMailbox() *mailbox { return &mailbox{ready: make(chan struct{}, 1)} }

func (m *mailbox) post(work func()) {
	m.mu.Lock()
	m.queue = append(m.queue, work)
	m.mu.Unlock()
	select {
	case m.ready <- struct{}{}:
	default:
	}
}

func (m *mailbox) run() {
	m.mu.Lock()
	queue := m.queue
	m.queue = nil
	m.mu.Unlock()
	for _, work := range queue {
		work()
	}
}
