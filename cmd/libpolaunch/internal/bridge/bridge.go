package bridge

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
)

// A Bridge holds all that Python knows by number. Its methods are safe on any thread.
type Bridge struct {
	operations table[*operation]
	groups     table[*group]
	rendezvous table[*rendezvous]

	joining   sync.Mutex
	instance  atomic.Pointer[instance.Instance]
	instances *collective.Group // one rank for each instance, for snapshots and require_same
	blobs     chan [][]byte     // from Python to the save or load that is under way
	loaded    chan error        // the outcome of that load
}

// New returns a bridge that has joined nothing.
func New() *Bridge { return &Bridge{blobs: make(chan [][]byte, 1)} }

type table[T any] struct {
	mu      sync.Mutex
	entries map[int64]T
}

func (t *table[T]) put(id int64, entry T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[int64]T{}
	}
	t.entries[id] = entry
}

func (t *table[T]) get(id int64) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[id]
}

func (t *table[T]) take(id int64) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.entries, id)
	return t.entries[id]
}

// An operation is work that Python has started and not finished.
type operation struct {
	done    <-chan struct{}
	outcome func() ([]byte, error) // waits until it is done
	// timed is set if the operation's deadline runs only during outcome.
	timed *sync.Once
}

// start runs f as an operation.
func (b *Bridge) start(id int64, f func() ([]byte, error)) {
	done, outcome := make(chan struct{}), sync.OnceValues(f)
	b.operations.put(id, &operation{done: done, outcome: outcome})
	go func() {
		defer close(done)
		_, _ = outcome()
	}()
}

func (b *Bridge) fail(id int64, err error) { b.start(id, func() ([]byte, error) { return nil, err }) }

// result returns what Finish gives for an operation that is done.
func (o *operation) result() (result []byte, status int64) {
	result, err := o.outcome()
	if err != nil {
		return []byte(err.Error()), 1 + int64(fault.KindOf(err))
	}
	return result, 0
}

// Wait returns the size of an operation's result, or -1 if it is not done in time.
// An unknown operation is done, and has none.
func (b *Bridge) Wait(id, milliseconds int64) int64 {
	o := b.operations.get(id)
	if o == nil {
		return 0
	}
	if !isClosed(o.done) {
		if milliseconds == 0 {
			return -1
		}
		if o.timed != nil {
			o.timed.Do(func() { go o.result() })
		}
		select {
		case <-o.done:
		case <-time.After(time.Duration(milliseconds) * time.Millisecond):
			return -1
		}
	}
	result, _ := o.result()
	return int64(len(result))
}

// Finish copies out the result of an operation that is done, and forgets the operation.
// It returns 0, or for an error, whose text is then the result, 1 plus its fault.Kind.
func (b *Bridge) Finish(id int64, into []byte) int64 {
	o := b.operations.take(id)
	if o == nil {
		return 0
	}
	result, status := o.result()
	copy(into, result)
	return status
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// memory returns bytes that Python owns, and keeps alive until the operation is done.
func memory(address, size int64) []byte {
	if size == 0 {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
}
