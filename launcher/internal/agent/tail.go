package agent

import (
	"sync"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
)

const tailBytes = 64 << 10

// tail keeps the end of an instance's standard error, and when each piece of it came.
type tail struct {
	mu     sync.Mutex
	text   []byte
	pieces []tailPiece
}

type tailPiece struct {
	size int
	at   time.Time
}

func (t *tail) add(data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text, t.pieces = append(t.text, data...), append(t.pieces, tailPiece{len(data), time.Now()})
	for len(t.text)-t.pieces[0].size >= tailBytes {
		t.text, t.pieces = t.text[t.pieces[0].size:], t.pieces[1:]
	}
}

// read also returns when an uncaught exception was printed, or zero if none was.
func (t *tail) read() (stderr control.Stderr, raised time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	stderr, exception := failure.ReadStderr(t.text)
	for i, offset := 0, 0; exception.Uncaught && offset < exception.Offset; i++ {
		offset, raised = offset+t.pieces[i].size, t.pieces[i].at
	}
	return stderr, raised
}
