package mesh

import (
	"errors"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// eagerness is how long a rank polls a socket before it sleeps.
	eagerness = 300 * time.Microsecond
	// Polling in vain means that the peer is far away, or needs this core. Up to
	// mostWary of the next waits then sleep at once.
	mostWary = 63
)

// An eagerReader polls a socket for a moment before it waits in Go's scheduler,
// where each wait ends with threads waking each other.
type eagerReader struct {
	io.Reader
	raw syscall.RawConn // nil if it never polls
	on  bool            // a rank is reading, and may keep its core busy
	// abstain is the number of waits left in which not to poll, and wariness what
	// it will next be set to.
	abstain, wariness int
}

// newEagerReader returns a reader that polls only a bare socket.
func newEagerReader(stream io.Reader) *eagerReader {
	r := &eagerReader{Reader: stream}
	if socket, ok := stream.(syscall.Conn); ok {
		r.raw, _ = socket.SyscallConn() // if it is closed, Read will say so
	}
	return r
}

// Read leaves it to the plain reader to report the stream's end.
func (r *eagerReader) Read(b []byte) (int, error) {
	n := 0
	if r.raw != nil && r.on {
		_ = r.raw.Control(func(fd uintptr) { n = r.poll(fd, b) })
	}
	if n > 0 {
		return n, nil
	}
	return r.Reader.Read(b)
}

func (r *eagerReader) poll(fd uintptr, b []byte) int {
	n, err := readNow(fd, b)
	if !errors.Is(err, unix.EAGAIN) {
		return n
	}
	if r.abstain > 0 {
		r.abstain--
		return 0
	}
	for start := time.Now(); time.Since(start) < eagerness; {
		if n, err = readNow(fd, b); !errors.Is(err, unix.EAGAIN) {
			r.wariness /= 2
			return n
		}
	}
	r.abstain, r.wariness = r.wariness, min(2*r.wariness+1, mostWary)
	return 0
}
