package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/polaunch/polaunch/internal/fdlimit"
)

// TCP is a Transport with one connection for each direction between two members.
type TCP struct {
	Self      int
	Addresses []string // by member
	Listener  net.Listener
	Key       []byte      // proves membership
	TLS       *tls.Config // or nil

	sockets sockets
	pending fdlimit.Pending
	readers sync.WaitGroup
	to      atomic.Pointer[Receiver]
}

// Window is 0: the kernel holds back a sender whose receiver does not read.
func (*TCP) Window() int { return 0 }

// Listen accepts connections until Close.
func (t *TCP) Listen(_ context.Context, to Receiver) error {
	t.to.Store(&to)
	t.readers.Go(func() {
		fdlimit.Accept(t.Listener, func(conn net.Conn) {
			if t.sockets.add(conn) {
				loggedIn := t.pending.Add(conn)
				t.readers.Go(func() { t.serve(conn, to, loggedIn) })
			}
		})
	})
	return nil
}

func (t *TCP) serve(socket net.Conn, to Receiver, loggedIn func()) {
	defer t.sockets.close(socket)
	conn := socket
	if t.TLS != nil {
		conn = tls.Server(socket, t.TLS)
	}
	member, err := serverHandshake(conn, t.Key, t.Self)
	loggedIn()
	if err == nil && member < len(t.Addresses) {
		to.Stream(member, conn)
	}
}

// Dial connects to a member, and checks that it has the key.
func (t *TCP) Dial(ctx context.Context, member int) (Link, error) {
	socket, err := t.sockets.dial(ctx, t.Addresses[member])
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("%w on %s", ErrAbsent, t.Addresses[member])
	} else if err != nil {
		return nil, err
	}
	raw, err := socket.(*net.TCPConn).SyscallConn()
	if err != nil {
		return nil, err
	}
	plain := &outbound{Conn: socket, raw: raw, blocked: t.blocked}
	link := &tcpLink{conn: plain, write: plain.writeAll}
	if t.TLS != nil {
		link = newTLSLink(plain, t.TLS)
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	err = clientHandshake(link.conn, t.Key, t.Self, member)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		t.sockets.close(socket)
		return nil, fmt.Errorf("handshake with %s: %w", t.Addresses[member], err)
	}
	return link, nil
}

func (t *TCP) blocked() {
	if to := t.to.Load(); to != nil {
		(*to).Blocked()
	}
}

// Close leaves it to the kernel to send off what was written.
func (t *TCP) Close(context.Context) {
	t.Listener.Close()
	t.sockets.closeAll()
	t.readers.Wait()
}
