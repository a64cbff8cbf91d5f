package mesh

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// tcpFrame is small enough to be still in cache when a rank takes it.
	tcpFrame = 256<<10 + headerSize
	// Frames under a page get memory of their own size, and not a pooled buffer.
	smallFrame = 4 << 10
)

// TCP is a Carrier with one connection for each direction between two members.
type TCP struct {
	Self      int
	Addresses []string // by member
	Listener  net.Listener
	Key       []byte      // proves membership
	TLS       *tls.Config // or nil

	sockets sockets
	readers sync.WaitGroup
	buffers sync.Pool
}

// Window is 0: the kernel holds back a sender whose receiver does not read.
func (*TCP) Window() int { return 0 }

// Listen accepts connections until Close.
func (t *TCP) Listen(_ context.Context, to Receiver) error {
	t.buffers.New = func() any { return new([tcpFrame]byte) }
	t.readers.Go(func() {
		for {
			conn, err := t.Listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil { // out of descriptors, perhaps because of strangers
				time.Sleep(10 * time.Millisecond)
			} else if t.sockets.add(conn) {
				t.readers.Go(func() { t.serve(conn, to) })
			}
		}
	})
	return nil
}

func (t *TCP) serve(socket net.Conn, to Receiver) {
	defer t.sockets.close(socket)
	conn := socket
	if t.TLS != nil {
		conn = tls.Server(socket, t.TLS)
	}
	member, err := admit(conn, t.Key, t.Self)
	if err != nil || member >= len(t.Addresses) {
		return // a stranger
	}
	defer to.Ended(member)
	in := bufio.NewReaderSize(conn, smallFrame)
	for t.deliverFrame(in, to) == nil {
	}
}

func (t *TCP) deliverFrame(in *bufio.Reader, to Receiver) error {
	length, err := binary.ReadUvarint(in)
	if err != nil {
		return err
	}
	var frame []byte
	var recycle func()
	switch {
	case length > tcpFrame:
		return fmt.Errorf("a frame claims %d bytes", length)
	case length < smallFrame:
		frame = make([]byte, length)
	default:
		buffer := t.buffers.Get().(*[tcpFrame]byte)
		frame, recycle = buffer[:length], func() { t.buffers.Put(buffer) }
	}
	if _, err := io.ReadFull(in, frame); err != nil {
		return err
	}
	to.Deliver(frame, recycle)
	return nil
}

// Dial connects to a member, and checks that it has the key.
func (t *TCP) Dial(ctx context.Context, member int) (Link, error) {
	socket, err := t.sockets.dial(ctx, t.Addresses[member])
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("%w on %s", ErrAbsent, t.Addresses[member])
	} else if err != nil {
		return nil, err
	}
	conn := socket
	if t.TLS != nil {
		conn = tls.Client(socket, t.TLS)
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	err = introduce(conn, t.Key, t.Self, member)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		t.sockets.close(socket)
		return nil, fmt.Errorf("handshake with %s: %w", t.Addresses[member], err)
	}
	return &tcpLink{conn: conn}, nil
}

// Close leaves it to the kernel to send off what was written.
func (t *TCP) Close(context.Context) {
	t.Listener.Close()
	t.sockets.closeAll()
	t.readers.Wait()
}

type tcpLink struct {
	conn   net.Conn
	length []byte
	parts  [][]byte
}

func (*tcpLink) MaxFrame() int { return tcpFrame }

func (l *tcpLink) Write(parts [][]byte) error {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	l.length = binary.AppendUvarint(l.length[:0], uint64(length))
	l.parts = append(append(l.parts[:0], l.length), parts...)
	buffers := net.Buffers(l.parts)
	_, err := buffers.WriteTo(l.conn)
	return err
}

// Absent reads the direction that carries nothing, where only an end can come.
func (l *tcpLink) Absent(ctx context.Context) bool {
	deadline, _ := ctx.Deadline()
	_ = l.conn.SetReadDeadline(deadline) // fails only on a closed connection, as the read will
	_, err := l.conn.Read(make([]byte, 1))
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
