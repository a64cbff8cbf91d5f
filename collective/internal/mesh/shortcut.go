package mesh

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
)

// A shortcut is the socket under a NATS client, on which frames go past the
// client. The client would copy a frame twice on the way out, and allocate and
// copy it on the way in. It still does everything else: logging in, subscribing,
// pings and hellos. Under TLS, a WebSocket or the user's own dialer the shortcut
// is closed, and the client carries the frames too.
type shortcut struct {
	net.Conn
	open atomic.Bool // the bytes on the socket are the NATS protocol

	// writing keeps frames apart from the client's writes, each of which is a
	// whole number of commands. It guards the next three.
	writing sync.Mutex
	written bool
	command []byte
	parts   net.Buffers

	subject   string // on which this member's frames arrive
	to        atomic.Pointer[Receiver]
	in        *bufio.Reader
	forClient bytes.Buffer
}

var lineEnd = []byte("\r\n")

func newShortcut(conn net.Conn, subject string) *shortcut {
	return &shortcut{Conn: conn, subject: subject, in: bufio.NewReaderSize(conn, readAhead)}
}

// Write takes the client's bytes, the first of which show what it speaks.
func (s *shortcut) Write(b []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !s.written {
		s.written = true
		s.open.Store(bytes.HasPrefix(b, []byte("CONNECT ")))
	}
	return s.Conn.Write(b)
}

func (s *shortcut) publish(subject string, parts [][]byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.command = fmt.Appendf(s.command[:0], "PUB %s %d\r\n", subject, total(parts))
	s.parts = append(append(append(s.parts[:0], s.command), parts...), lineEnd)
	unsent := s.parts
	_, err := unsent.WriteTo(s.Conn)
	return err
}

// Read gives the client what the server sends, less the frames.
func (s *shortcut) Read(b []byte) (int, error) {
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
func (s *shortcut) readCommand() error {
	line, err := s.in.ReadBytes('\n')
	if err != nil {
		return err
	}
	words := bytes.Fields(line)
	if len(words) < 4 || string(words[0]) != "MSG" && string(words[0]) != "HMSG" {
		s.forClient.Write(line)
		return nil
	}
	size, err := strconv.Atoi(string(words[len(words)-1]))
	if err != nil || size < 0 || size > largestFrame {
		return errForeign
	}
	to := s.to.Load()
	if to == nil || len(words) > 4 || string(words[1]) != s.subject {
		s.forClient.Write(line)
		_, err := io.CopyN(&s.forClient, s.in, int64(size+len(lineEnd)))
		return err
	}
	frame := borrow(size)
	if _, err := io.ReadFull(s.in, *frame); err != nil {
		return err
	}
	(*to).Deliver(*frame, frame)
	_, err = s.in.Discard(len(lineEnd))
	return err
}
