package wire

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/polaunch/polaunch/internal/secret"
)

// A link over NATS is a pair of subjects on the listening side's own server:
// polaunch.link.PURPOSE.ID for the dialer's bytes, and the reply subject for the
// listener's. An empty message ends it. Nothing is lost or reordered, because
// each direction is one connection to one subscription, neither side reconnects,
// and calls keep what is in flight far below the server's limits.
const (
	linkSubject = "polaunch.link."
	frameSize   = 512 << 10
	dialTimeout = 10 * time.Second
	// patience stands for no deadline: a job may sit under Ctrl-Z for days, and
	// the launcher judges silence by itself.
	patience = 30 * 24 * time.Hour
)

// Credentials open a job's NATS servers.
type Credentials struct {
	Secret secret.Secret
	TLS    bool
}

// Options make a NATS client show the credentials.
func (c Credentials) Options() []nats.Option {
	options := []nats.Option{c.Secret.NATSOption()}
	if c.TLS {
		options = append(options, nats.Secure(c.Secret.TLS()))
	}
	return options
}

// contextDialer ends a connection whose handshake outlasts its context.
type contextDialer struct {
	ctx  context.Context
	keep func() bool
	err  error // which the client would reduce to "no servers available"
}

func (d *contextDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(d.ctx, network, address)
	d.err = err
	if err == nil {
		d.keep = context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

func connect(ctx context.Context, address string, c Credentials, closed func()) (*nats.Conn, error) {
	dialer := &contextDialer{ctx: ctx}
	conn, err := nats.Connect("nats://"+address, append(c.Options(),
		nats.SetCustomDialer(dialer), nats.SkipHostLookup(), nats.NoReconnect(),
		nats.Timeout(patience), nats.PingInterval(patience), nats.FlusherTimeout(patience),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
		nats.ClosedHandler(func(*nats.Conn) { closed() }))...)
	if dialer.keep != nil {
		dialer.keep()
	}
	return conn, cmp.Or(dialer.err, err)
}

type natsStream struct {
	*io.PipeReader
	incoming *io.PipeWriter
	publish  func([]byte) error
	hangUp   func()
}

func newNATSStream() *natsStream {
	r, w := io.Pipe()
	return &natsStream{PipeReader: r, incoming: w}
}

func (s *natsStream) deliver(m *nats.Msg) {
	if len(m.Data) == 0 {
		_ = s.incoming.Close()
		return
	}
	_, _ = s.incoming.Write(m.Data)
}

func (s *natsStream) Write(p []byte) (int, error) {
	for frame := range slices.Chunk(p, frameSize) {
		if err := s.publish(frame); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Close does not wait for the connection, which may be stuck on a host that is cut off.
func (s *natsStream) Close() error {
	go s.hangUp()
	return s.PipeReader.Close()
}

// Dial opens a stream, on a connection of its own, to whoever calls [Listen] on the
// NATS server at address. The listener learns of it with the first message.
func Dial(ctx context.Context, address string, c Credentials, purpose string) (io.ReadWriteCloser, error) {
	s := newNATSStream()
	conn, err := connect(ctx, address, c, func() { _ = s.incoming.Close() })
	if err != nil {
		return nil, err
	}
	subject, inbox := linkSubject+purpose+"."+rand.Text(), nats.NewInbox()
	if _, err := conn.Subscribe(inbox, s.deliver); err != nil {
		conn.Close()
		return nil, err
	}
	s.publish = func(frame []byte) error { return conn.PublishRequest(subject, inbox, frame) }
	s.hangUp = func() {
		_ = s.publish(nil)
		conn.Close()
	}
	return s, nil
}

// listener accepts the streams that others [Dial] for one purpose.
type listener struct {
	conn    *nats.Conn
	mu      sync.Mutex
	streams map[string]*natsStream
}

// Listen calls accept for each new stream, for as long as the server runs. It must not block.
func Listen(ctx context.Context, address string, c Credentials, purpose string, accept func(io.ReadWriteCloser)) error {
	l := &listener{streams: map[string]*natsStream{}}
	var err error
	if l.conn, err = connect(ctx, address, c, l.endStreams); err != nil {
		return err
	}
	_, err = l.conn.Subscribe(linkSubject+purpose+".*", func(m *nats.Msg) {
		if strings.HasPrefix(m.Reply, nats.InboxPrefix) {
			l.stream(m.Reply, accept).deliver(m)
		}
	})
	if err == nil {
		err = l.conn.FlushTimeout(patience)
	}
	if err != nil {
		l.conn.Close()
	}
	return err
}

func (l *listener) stream(inbox string, accept func(io.ReadWriteCloser)) *natsStream {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.streams[inbox]
	if s == nil {
		s = newNATSStream()
		s.publish = func(frame []byte) error { return l.conn.Publish(inbox, frame) }
		s.hangUp = func() { _ = s.publish(nil) }
		l.streams[inbox] = s
		accept(s)
	}
	return s
}

func (l *listener) endStreams() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.streams {
		_ = s.incoming.Close()
	}
}
