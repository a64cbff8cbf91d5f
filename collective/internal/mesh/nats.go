package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// Together these are the most that all senders may have on the way to one member.
	// A NATS server drops a client for which it holds 64 MiB.
	brokerBacklog, spareBacklog = 32 << 20, 15 << 20

	minWindow = 4 << 10
	maxWindow = 16 << 20
	// minSharedWindow is the least that sharing a server leaves. Less would only cost credit frames.
	minSharedWindow = 64 << 10
	// helloTimeout is how long to wait before repeating a hello. In a cluster, the
	// first ones or their replies may find no route.
	helloTimeout = 250 * time.Millisecond
)

// NATS is a Transport in which each member subscribes to one subject on its own
// server, and senders connect to that server.
type NATS struct {
	Self    int
	URLs    []string // by member
	Subject string   // the prefix of this world's subjects
	Options []nats.Option
	// NodesPerHost is the most members on one host, counting as one those that divide each chunk among them.
	NodesPerHost int

	sockets sockets
	mu      sync.Mutex
	servers map[string]*server
}

// A server is the one connection to a URL, or the attempt to make it.
type server struct {
	ready  chan struct{}
	conn   *nats.Conn
	socket *bypass // under conn
	err    error
	// unreached is the last dial's error. It has the address, which the client leaves out.
	unreached error
}

// Window shares brokerBacklog among all possible senders. A host's members share
// one backlog, so that their server's memory does not grow with their number.
func (n *NATS) Window() int {
	share := brokerBacklog / max(len(n.URLs)-1, 1)
	share = min(share, max(share/max(n.NodesPerHost, 1), minSharedWindow))
	return min(max(share, minWindow), maxWindow)
}

// SpareCredit is what the server can hold beyond that, for a member whose senders start with short windows.
func (n *NATS) SpareCredit() int {
	if n.Window() >= burst {
		return 0
	}
	return spareBacklog / max(n.NodesPerHost, 1)
}

func (n *NATS) subject(member int) string { return n.Subject + "." + strconv.Itoa(member) }

// Listen subscribes to this member's subject.
func (n *NATS) Listen(ctx context.Context, to Receiver) error {
	s, err := n.connect(ctx, n.URLs[n.Self])
	if err != nil {
		return err
	}
	s.socket.to.Store(&to)
	conn := s.conn
	var frames garbagePacer
	sub, err := conn.Subscribe(n.subject(n.Self), func(m *nats.Msg) {
		if m.Reply != "" {
			_ = m.Respond(nil) // a hello, which is repeated if this is lost
		} else {
			to.Deliver(m.Data, nil)
			frames.add(len(m.Data))
		}
	})
	if err != nil {
		return fmt.Errorf("subscribe on NATS: %w", err)
	}
	conn.SetClosedHandler(func(conn *nats.Conn) {
		to.Broken(errors.Join(errors.New("the connection to its NATS server has ended"), conn.LastError()))
	})
	conn.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { to.Broken(err) })
	return sub.SetPendingLimits(-1, -1) // credits are the limit
}

func (n *NATS) connect(ctx context.Context, url string) (*server, error) {
	n.mu.Lock()
	s := n.servers[url]
	if s == nil {
		if n.servers == nil {
			n.servers = map[string]*server{}
		}
		s = &server{ready: make(chan struct{}), socket: new(bypass)}
		n.servers[url] = s
		go func() {
			defer close(s.ready)
			configure := func(o *nats.Options) error { return n.configure(o, s) }
			// The error leaves out the URL, which may hold a password.
			if s.conn, s.err = nats.Connect(url, append(n.Options[:len(n.Options):len(n.Options)], configure)...); s.err != nil {
				s.err = fmt.Errorf("connect to NATS: %w", cmp.Or(s.unreached, s.err))
			}
		}()
	}
	n.mu.Unlock()
	select {
	case <-s.ready:
		return s, s.err
	case <-ctx.Done():
		return nil, fmt.Errorf("connect to NATS: %w", context.Cause(ctx))
	}
}

func (n *NATS) configure(o *nats.Options, s *server) error {
	o.AllowReconnect = false // a reconnect would lose frames
	o.NoCallbacksAfterClientClose = true
	o.Timeout = handshakeTimeout
	// The operations' own deadline judges silence, and allows for Ctrl-Z.
	o.FlusherTimeout, o.MaxPingsOut = 0, math.MaxInt32
	o.WriteBufferSize = 1 // write at once, on the sender's goroutine
	o.CustomDialer = dialer{n, s, o.CustomDialer}
	return nil
}

type dialer struct {
	transport *NATS
	server    *server
	custom    nats.CustomDialer // the user's, or nil
}

func (d dialer) Dial(network, address string) (net.Conn, error) {
	n := d.transport
	if d.custom != nil {
		conn, err := d.custom.Dial(network, address)
		if err == nil && !n.sockets.add(conn) {
			return nil, net.ErrClosed
		}
		return conn, err
	}
	conn, err := n.sockets.dial(context.Background(), address)
	if d.server.unreached = err; err != nil {
		return nil, err
	}
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, err
	}
	d.server.socket = newBypass(conn, raw, n.subject(n.Self))
	return d.server.socket, nil
}

// Dial returns once a hello has been answered, which shows that the member's
// subscription is known all along the way.
func (n *NATS) Dial(ctx context.Context, member int) (Link, error) {
	s, err := n.connect(ctx, n.URLs[member])
	if err != nil {
		return nil, err
	}
	link := newNATSLink(s, n.subject(member))
	for wait := helloTimeout; ; wait *= 2 {
		soon, cancel := context.WithTimeout(ctx, wait)
		err := link.hello(soon)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return link, err
		}
	}
}

// Close waits until each server has taken what was written.
func (n *NATS) Close(ctx context.Context) {
	n.mu.Lock()
	servers := n.servers
	n.servers = nil
	n.mu.Unlock()
	defer context.AfterFunc(ctx, n.sockets.closeAll)()
	var closing sync.WaitGroup
	for _, s := range servers {
		closing.Go(func() {
			select {
			case <-s.ready:
			case <-ctx.Done():
				return
			}
			if s.err == nil {
				_ = s.conn.FlushWithContext(ctx) // the receivers notice a loss
				s.conn.Close()
			}
		})
	}
	closing.Wait()
	n.sockets.closeAll()
}
