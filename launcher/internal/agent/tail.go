package agent

import (
	"sync"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
)

// Only the start of a line is kept, so that one long message cannot push its own traceback out.
const tailBytes, lineBytes = 64 << 10, 1 << 10

// tail keeps the end of an instance's standard error, and when each piece of it came.
type tail struct {
	mu     sync.Mutex
	text   []byte
	pieces []tailPiece
	column int
}

type tailPiece struct {
	size int
	at   time.Time
}

func (t *tail) add(data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := len(t.text)
	for _, b := range data {
		if t.column++; b == '\n' || b == '\r' {
			t.column = 0
		}
		if t.column <= lineBytes {
			t.text = append(t.text, b)
		}
	}
	if len(t.text) == before {
		return
	}
	t.pieces = append(t.pieces, tailPiece{len(t.text) - before, time.Now()})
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
