// Package store serves PyTorch's TCPStore, through which ranks find each other.
//
// If rank 0 served it, it would end with rank 0, and the others could form no more groups.
// So the agent does, as torchrun's does. The protocol has no login, which makes this the one
// listener that does not ask for the job's secret.
package store

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/polaunch/polaunch/internal/fdlimit"
)

// Server is the store of one attempt.
type Server struct {
	listener net.Listener
	world    int

	mu      sync.Mutex
	clients map[*client]bool // nil once closed
	current *generation
}

// A generation is the keys of one init_process_group. A program that destroys its group and
// makes another, or a script that runs one program after another, must not find the old keys.
type generation struct {
	values  map[string][]byte
	queues  map[string][][]byte
	waiters map[*client]func() bool

	joined, present int
}

func newGeneration() *generation {
	return &generation{values: map[string][]byte{}, queues: map[string][][]byte{}, waiters: map[*client]func() bool{}}
}

// Serve serves a world of so many ranks, until [Server.Close].
func Serve(listener net.Listener, world int) *Server {
	s := &Server{listener: listener, world: world, clients: map[*client]bool{}, current: newGeneration()}
	go fdlimit.Serve(listener, s.serve)
	return s
}

// Close frees the port and hangs up on all clients. A nil server does nothing.
func (s *Server) Close() {
	if s == nil {
		return
	}
	_ = s.listener.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.clients {
		_ = c.conn.Close()
	}
	s.clients = nil
}

func (s *Server) serve(conn net.Conn, spoke func()) {
	c := newClient(conn)
	defer s.leave(c)
	s.mu.Lock()
	open := s.clients != nil
	if c.keys = s.current; open {
		s.clients[c] = true
	}
	s.mu.Unlock()
	for open {
		q, err := c.read()
		if err != nil {
			return
		}
		if spoke(); q.op == opAdd && q.keys[0] == joinKey && !c.joined {
			s.join(c)
		}
		s.mu.Lock()
		reply, ok := c.keys.answer(c, q)
		c.keys.wake()
		s.mu.Unlock()
		_, err = c.conn.Write(reply)
		open = ok && err == nil
	}
}

// join counts a rank in. It begins a generation if all had joined the last, and one has left.
func (s *Server) join(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The end of the same rank's last connection may be just behind.
	for try := 0; try < 20 && s.current.present >= s.world; try++ {
		s.mu.Unlock()
		time.Sleep(5 * time.Millisecond)
		s.mu.Lock()
	}
	if s.current.joined >= s.world && s.current.present < s.world {
		s.current = newGeneration()
	}
	c.keys, c.joined = s.current, true
	c.keys.joined++
	c.keys.present++
}

func (s *Server) leave(c *client) {
	_ = c.conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c)
	delete(c.keys.waiters, c)
	if c.joined {
		c.keys.present--
	}
}

func (g *generation) has(keys []string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return g.values[key] == nil && len(g.queues[key]) == 0 })
}

// wake answers the waits that are over. A client that waits has read all else, so its one byte fits.
func (g *generation) wake() {
	for c, over := range g.waiters {
		if over() {
			delete(g.waiters, c)
			_ = c.conn.SetWriteDeadline(time.Now().Add(time.Second))
			_, _ = c.conn.Write([]byte{stopWaiting})
			_ = c.conn.SetWriteDeadline(time.Time{})
		}
	}
}
