package mesh

import (
	"bytes"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
)

// A bypass is the socket under a NATS client, on which frames go past the
// client. The client would copy a frame twice on the way out, and allocate and
// copy it on the way in. It still does everything else: logging in, subscribing,
// pings and hellos. Under TLS, a WebSocket or the user's own dialer the bypass
// is closed, and the client carries the frames too.
type bypass struct {
	net.Conn
	open atomic.Bool // the bytes on the socket are the NATS protocol

	// writing keeps frames apart from the client's writes, each of which is a
	// whole number of commands. It guards the next two.
	writing sync.Mutex
	written bool
	out     outbound

	frameStart []byte // how the server announces this member's frames
	to         atomic.Pointer[Receiver]
	in         pooledReader
	forClient  bytes.Buffer
}

const (
	// readSize is how much a member reads at once, from its first large frame on.
	// It should still be in a near cache when its frames are copied out.
	readSize   = 128 << 10
	smallFrame = 1 << 10
)

var lineEnd = []byte("\r\n")

func newBypass(conn net.Conn, raw syscall.RawConn, subject string) *bypass {
	return &bypass{
		Conn: conn, out: outbound{Conn: conn, raw: raw, blocked: func() {}}, // no write waits for this reader
		frameStart: []byte("MSG " + subject + " "), in: pooledReader{from: rawReader{raw}, size: readAhead},
	}
}

// Write takes the client's bytes, the first of which show what it speaks.
func (s *bypass) Write(b []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !s.written {
		s.written = true
		s.open.Store(bytes.HasPrefix(b, []byte("CONNECT ")))
	}
	return s.Conn.Write(b)
}

// send writes whole commands.
func (s *bypass) send(commands [][]byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.out.writeAll(commands)
}

// Read gives the client what the server sends, less the frames.
func (s *bypass) Read(b []byte) (int, error) {
	if !s.open.Load() {
		return s.Conn.Read(b)
	}
	for s.forClient.Len() == 0 {
		if err := s.readCommand(); err != nil {
			return 0, err
		}
	}
	return s.forClient.Read(b)
}

// readCommand takes one line from the server, and the payload that it announces.
// A frame comes as "MSG subject subscription bytes", with no subject to reply to.
func (s *bypass) readCommand() error {
	line, err := s.in.line()
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(bytes.TrimPrefix(line, []byte("H")), []byte("MSG ")) {
		s.forClient.Write(line)
		return nil
	}
	last := bytes.LastIndexByte(line, ' ')
	size, err := strconv.Atoi(string(bytes.TrimSpace(line[last:])))
	if err != nil || size < 0 || size > largestFrame {
		return errBadFrame
	}
	subscription, mine := bytes.CutPrefix(line[:last], s.frameStart)
	to := s.to.Load()
	if to == nil || !mine || bytes.IndexByte(subscription, ' ') >= 0 {
		s.forClient.Write(line)
		payload, err := s.in.take(size + len(lineEnd))
		s.forClient.Write(payload)
		return err
	}
	frame, err := s.in.take(size + len(lineEnd))
	if err != nil {
		return err
	}
	if size < smallFrame { // it should not keep a large buffer from the pool
		own := getBuffer(size)
		copy(own.bytes, frame)
		(*to).Deliver(own.bytes, own)
		return nil
	}
	s.in.size = readSize
	(*to).Deliver(frame[:size], s.in.buffer.share())
	return nil
}
