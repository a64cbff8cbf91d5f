package mesh

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// answerTimeout is how long Ask waits.
	answerTimeout = 2 * time.Second
	// closeTimeout bounds each of Abort and Close, when a member has stopped reading.
	closeTimeout = 2 * time.Second
)

// handleControl acts on a control frame.
func (m *Mesh) handleControl(p *peer, h header, payload []byte) {
	switch h.kind {
	case credit:
		p.credits.Release(int64(h.value))
	case question:
		go func() { p.sendControl(m.ctx, header{kind: answer, value: h.value}, m.Answer(payload)) }()
	case answer:
		m.mu.Lock()
		defer m.mu.Unlock()
		if asker := m.questions[h.value]; asker != nil {
			asker <- payload
			delete(m.questions, h.value)
		}
	case notice:
		m.Notified(payload)
	case route:
		p.learnRoute(h.value == 1)
	case abort:
		m.Aborted(payload)
	case goodbye:
		p.end(ErrLeft)
	}
}

// Notify sends a member a few bytes that no Recv waits for. A failure shows in the next Send or Recv.
func (m *Mesh) Notify(ctx context.Context, member int, payload []byte) {
	m.peer(member).sendControl(ctx, header{kind: notice}, payload)
}

// ExpectNotice has frames read as they come, and not left for the next Recv.
func (m *Mesh) ExpectNotice() { receiver{m}.Blocked() }

// Gone returns why a member will send nothing more, or nil if that is not known.
func (m *Mesh) Gone(member int) error { return context.Cause(m.peer(member).present) }

// Ask returns a member's answer to a question, or false if none comes soon.
//
// It is also how silent faults come to light. The two frames' numbers reveal a
// loss that nothing had followed, and a member that turns out to be absent
// fails every Send and Recv that waits for it.
func (m *Mesh) Ask(ctx context.Context, member int, payload []byte) ([]byte, bool) {
	p, reply := m.peer(member), make(chan []byte, 1)
	m.mu.Lock()
	m.asked++
	id := m.asked
	m.questions[id] = reply
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.questions, id)
	}()

	before := p.received.Load()
	soon, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	go p.sendControl(soon, header{kind: question, value: id}, payload)
	select {
	case b := <-reply:
		return b, true
	case <-p.present.Done():
	case <-soon.Done():
		// While frames still arrive, the member may have ended after sending all.
		if m.joined.Load() && p.absent(ctx) && p.received.Load() == before {
			p.end(ErrLost)
		}
	}
	return nil, false
}

func (p *peer) absent(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout/4)
	defer cancel()
	if link := p.link.Load(); link != nil {
		return (*link).Absent(ctx)
	}
	_, err := p.connect(ctx)
	return errors.Is(err, ErrAbsent)
}

// Abort passes a reason to the given members, and to all that this one has
// talked to. It then closes the mesh.
func (m *Mesh) Abort(reason []byte, members []int) {
	for _, member := range members {
		m.peer(member)
	}
	m.shutdown(header{kind: abort}, reason, func(*peer) bool { return true })
}

// Close tells the members that this one has sent to that it is leaving.
func (m *Mesh) Close() {
	m.shutdown(header{kind: goodbye}, nil, (*peer).linked)
}

func (p *peer) linked() bool { return p.link.Load() != nil }

func (m *Mesh) shutdown(h header, payload []byte, wanted func(*peer) bool) {
	m.closing.Store(true)
	if m.direct != nil {
		var closing sync.WaitGroup
		defer closing.Wait()
		closing.Go(func() { m.direct.shutdown(h, payload, (*peer).linked) })
	}
	ctx, cancel := context.WithTimeout(m.ctx, closeTimeout)
	defer cancel()
	var telling sync.WaitGroup
	for i := range m.peers {
		if p := m.peers[i].Load(); p != nil && p.present.Err() == nil && wanted(p) {
			telling.Go(func() {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				defer context.AfterFunc(p.present, cancel)()
				p.sendControl(ctx, h, payload)
			})
		}
	}
	told := make(chan struct{})
	go func() {
		telling.Wait()
		close(told)
	}()
	select {
	case <-told:
	case <-ctx.Done():
	}
	m.Transport.Close(ctx)
	m.cancel()
	<-told
}
