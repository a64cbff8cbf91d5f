package agent

import (
	"bytes"
	"slices"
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
		t.column++
		if b == '\n' || b == '\r' {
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
	if len(t.text) >= 3*tailBytes {
		t.trim()
	}
}

// trim drops all but the end, and the lines around an exception after which the program may still be exiting.
func (t *tail) trim() {
	cut, pieces := 0, t.pieces
	for ; len(t.text)-cut-pieces[0].size >= tailBytes; pieces = pieces[1:] {
		cut += pieces[0].size
	}
	var kept []byte
	if bytes.Contains(t.text, []byte("Traceback")) {
		if _, offset, raised := t.find(); time.Since(raised) < maxExitTime {
			kept = t.text[min(max(offset-tailBytes/2, 0), cut):min(offset+4*lineBytes, cut)]
			pieces = slices.Insert(pieces, 0, tailPiece{len(kept), raised})
		}
	}
	t.text, t.pieces = slices.Concat(kept, t.text[cut:]), pieces
}

// read also returns when an uncaught exception was printed, or zero if none was.
func (t *tail) read() (stderr control.Stderr, raised time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	stderr, _, raised = t.find()
	return stderr, raised
}

func (t *tail) find() (stderr control.Stderr, offset int, raised time.Time) {
	recent := 0
	for i := 0; i < len(t.pieces) && time.Since(t.pieces[i].at) >= maxExitTime; i++ {
		recent += t.pieces[i].size
	}
	stderr, exception := failure.ReadStderr(t.text, recent)
	for i, end := 0, 0; exception.Uncaught && end < exception.Offset; i++ {
		end, raised = end+t.pieces[i].size, t.pieces[i].at
	}
	return stderr, exception.Offset, raised
}
