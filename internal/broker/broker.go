// Package broker embeds a NATS server that admits only holders of the job's secret.
//
// The server is large: only the launcher, its agents and tests import this
// package, so that users' programs link just the client.
package broker

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/polaunch/polaunch/internal/fdlimit"
	"github.com/polaunch/polaunch/internal/secret"
)

const (
	// handshakeTimeout leaves room for hundreds of processes starting on a few cores.
	handshakeTimeout = 30 * time.Second
	// patience is how long the server bears with a silent client. Gossip and the
	// collectives' deadlines find dead peers, and a job may sit under Ctrl-Z for long.
	patience = 30 * 24 * time.Hour
)

// Options describe a server.
type Options struct {
	Host   string // the address to bind; empty means 127.0.0.1
	Port   int    // 0 picks a free port
	Secret secret.Secret
	TLS    bool // require the secret's TLS of every client
}

// Broker is a running server.
type Broker struct {
	server *server.Server
	addr   *net.TCPAddr
}

// Start returns a server that is accepting connections.
func Start(o Options) (*Broker, error) {
	options := &server.Options{
		Host:          o.Host,
		Port:          o.Port,
		Nkeys:         []*server.NkeyUser{{Nkey: o.Secret.NATSUser()}},
		NoSigs:        true,
		MaxConn:       fdlimit.Limit() / 2,
		AuthTimeout:   handshakeTimeout.Seconds(),
		WriteDeadline: patience,
		PingInterval:  patience,

		// A client that is pinged before its login is answered, as after a stall, gives up.
		DisableShortFirstPing: true,
		NoSystemAccount:       true,
	}
	if o.Host == "" {
		options.Host = "127.0.0.1"
	}
	if o.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	if o.TLS {
		options.TLSConfig, options.TLSTimeout = o.Secret.TLS(), handshakeTimeout.Seconds()
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("configure the NATS server: %w", err)
	}
	var log fatalLog
	s.SetLogger(&log, false, false)
	s.Start() // binds before it returns, so there is nothing to poll for
	addr, ok := s.Addr().(*net.TCPAddr)
	if !ok {
		s.Shutdown()
		where := net.JoinHostPort(options.Host, strconv.Itoa(o.Port))
		return nil, fmt.Errorf("start the NATS server on %s: %v", where, log.last.Load())
	}
	go evictStrangers(s)
	return &Broker{s, addr}, nil
}

// evictStrangers does for the server, which has no hook for new connections, what
// [fdlimit.Pending] does for other listeners. It ends with the server.
func evictStrangers(s *server.Server) {
	for ; s.Running(); time.Sleep(100 * time.Millisecond) {
		if s.NumClients() <= 2*fdlimit.Share() {
			continue
		}
		all, err := s.Connz(&server.ConnzOptions{Username: true, Limit: fdlimit.Limit()}) // oldest first
		if err != nil {
			continue
		}
		strangers := slices.DeleteFunc(all.Conns, func(c *server.ConnInfo) bool { return c.AuthorizedUser != "" })
		for _, c := range strangers[:max(len(strangers)-fdlimit.Share(), 0)] {
			_ = s.DisconnectClientByID(c.Cid)
		}
	}
}

// Addr returns the bound address.
func (b *Broker) Addr() *net.TCPAddr { return b.addr }

// URL returns the bound address in the form that a NATS client dials.
func (b *Broker) URL() string { return "nats://" + b.addr.String() }

// Close disconnects all clients and frees the port.
func (b *Broker) Close() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

// fatalLog keeps the server's fatal message, the only place where it reports a failed bind.
type fatalLog struct{ last atomic.Value }

func (l *fatalLog) Fatalf(format string, args ...any) { l.last.Store(fmt.Sprintf(format, args...)) }
func (*fatalLog) Noticef(string, ...any)              {}
func (*fatalLog) Warnf(string, ...any)                {}
func (*fatalLog) Errorf(string, ...any)               {}
func (*fatalLog) Debugf(string, ...any)               {}
func (*fatalLog) Tracef(string, ...any)               {}
