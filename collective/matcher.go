package collective

import (
	"slices"
	"sync"

	"github.com/polaunch/polaunch/collective/internal/shm"
)

// A matcher pairs a process's tagged receives with the envelopes that it is sent.
// An envelope may come before its group has been made here.
type matcher struct {
	reading sync.Once // starts the reader of the inbox

	mu         sync.Mutex
	posted     []*Receive
	unexpected []shm.Envelope // at most one for each send in flight
}

func (r *Receive) matches(e shm.Envelope) bool {
	return e.Group == r.group.id && int(e.To) == r.group.rank && e.Tag == int64(r.tag) && (r.from == AnySource || r.from == int(e.From))
}

func (m *matcher) add(r *Receive) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.unexpected, r.matches)
	if i < 0 {
		m.posted = append(m.posted, r)
		return
	}
	close(r.matched)
	go r.take(m.unexpected[i])
	m.unexpected = slices.Delete(m.unexpected, i, i+1)
}

func (m *matcher) deliver(e shm.Envelope) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.posted, func(r *Receive) bool { return r.matches(e) })
	if i < 0 {
		m.unexpected = append(m.unexpected, e)
		return
	}
	close(m.posted[i].matched)
	go m.posted[i].take(e)
	m.posted = slices.Delete(m.posted, i, i+1)
}

// cancel fails some of the receives that have no message yet.
func (m *matcher) cancel(which func(*Receive) bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.posted = slices.DeleteFunc(m.posted, func(r *Receive) bool {
		if !which(r) {
			return false
		}
		r.err = err
		close(r.matched)
		close(r.done)
		return true
	})
}
