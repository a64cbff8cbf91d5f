// Package fdlimit keeps a process within its limit of open files, whoever connects to it.
//
// It imports only the standard library.
package fdlimit

import (
	"container/list"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// Limit returns how many files this process may have open.
func Limit() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<20))
}

// Share is how many connections that have not logged in one listener keeps.
func Share() int { return Limit() / 8 }

// Pending holds a listener's connections until they have logged in. Beyond [Share] it closes
// the oldest, so that idle ones can neither use up the files nor keep a member of the job out.
// The zero value is ready.
type Pending struct {
	mu    sync.Mutex
	conns list.List
}

// Add holds a connection until done is called.
func (p *Pending) Add(conn io.Closer) (done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns.Len() >= Share() {
		_ = p.conns.Remove(p.conns.Front()).(io.Closer).Close()
	}
	held := p.conns.PushBack(conn)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.conns.Remove(held)
	}
}

// Accept calls take for each connection, until the listener is closed.
func Accept(listener net.Listener, take func(net.Conn)) {
	for {
		switch conn, err := listener.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(10 * time.Millisecond) // for a free descriptor
		default:
			take(conn)
		}
	}
}

// Serve gives each connection a goroutine that runs serve, until the listener is closed.
// The connection is [Pending] until serve calls loggedIn, or returns.
func Serve(listener net.Listener, serve func(conn net.Conn, loggedIn func())) {
	var pending Pending
	Accept(listener, func(conn net.Conn) {
		done := pending.Add(conn)
		go func() {
			defer done()
			serve(conn, done)
		}()
	})
}
