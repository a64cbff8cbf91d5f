package mesh

import (
	"errors"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxPolling is how long a rank polls a socket before it sleeps.
	maxPolling = 300 * time.Microsecond
	// Polling in vain means that the peer is far away, or needs this core. Up to
	// maxBackoff of the next waits then sleep at once.
	maxBackoff = 63
)

// A pollingReader polls a socket for a moment before it waits in Go's scheduler,
// where each wait ends with threads waking each other.
type pollingReader struct {
	io.Reader
	raw syscall.RawConn // nil if it never polls
	on  bool            // a rank is reading, and may keep its core busy
	// skipPolls is the number of waits left in which not to poll, and backoff what
	// it will next be set to.
	skipPolls, backoff int
}

// newPollingReader returns a reader that polls only a bare socket.
func newPollingReader(stream io.Reader) *pollingReader {
	r := &pollingReader{Reader: stream}
	if socket, ok := stream.(syscall.Conn); ok {
		r.raw, _ = socket.SyscallConn() // if it is closed, Read will say so
	}
	return r
}

// Read leaves it to the plain reader to report the stream's end.
func (r *pollingReader) Read(b []byte) (int, error) {
	n := 0
	if r.raw != nil && r.on {
		_ = r.raw.Control(func(fd uintptr) { n = r.poll(fd, b) })
	}
	if n > 0 {
		return n, nil
	}
	return r.Reader.Read(b)
}

func (r *pollingReader) poll(fd uintptr, b []byte) int {
	n, err := readNow(fd, b)
	if !errors.Is(err, unix.EAGAIN) {
		return n
	}
	if r.skipPolls > 0 {
		r.skipPolls--
		return 0
	}
	for start := time.Now(); time.Since(start) < maxPolling; {
		if n, err = readNow(fd, b); !errors.Is(err, unix.EAGAIN) {
			r.backoff /= 2
			return n
		}
	}
	r.skipPolls, r.backoff = r.backoff, min(2*r.backoff+1, maxBackoff)
	return 0
}
