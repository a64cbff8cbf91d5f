// Package broker embeds a NATS server that admits only holders of the job's secret.
//
// The server is large: only the launcher, its agents and tests import this
// package, so that users' programs link just the client.
package broker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"time"
	_ "unsafe" // for go:linkname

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
	server   *server.Server
	listener net.Listener
}

// serve is what the server does with a connection that it has accepted. Its own loop accepts without
// bound, so that a burst of strangers would take all of the process's descriptors. It exports no way to
// replace that loop, other than a pipe that would copy every byte once more.
//
//go:linkname serve github.com/nats-io/nats-server/v2/server.(*Server).createClient
func serve(*server.Server, net.Conn) *struct{}

// Start returns a server that is accepting connections.
func Start(o Options) (*Broker, error) {
	logins := &logins{user: o.Secret.NATSUser()}
	options := &server.Options{
		DontListen:                 true,
		CustomClientAuthentication: logins,
		AlwaysEnableNonce:          true,
		NoSigs:                     true,
		AuthTimeout:                handshakeTimeout.Seconds(),
		WriteDeadline:              patience,
		PingInterval:               patience,

		// A client that is pinged before its login is answered, as after a stall, gives up.
		DisableShortFirstPing: true,
		NoSystemAccount:       true,
	}
	if o.TLS {
		options.TLSConfig, options.TLSTimeout = o.Secret.TLS(), handshakeTimeout.Seconds()
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("configure the NATS server: %w", err)
	}
	config := net.ListenConfig{KeepAlive: -1} // see patience
	listener, err := config.Listen(context.Background(), "tcp", net.JoinHostPort(cmp.Or(o.Host, "127.0.0.1"), strconv.Itoa(o.Port)))
	if err != nil {
		return nil, fmt.Errorf("start the NATS server: %w", err)
	}
	s.Start()
	go fdlimit.Accept(listener, func(conn net.Conn) {
		logins.await(conn)
		go serve(s, conn)
	})
	return &Broker{s, listener}, nil
}

// Addr returns the bound address.
func (b *Broker) Addr() *net.TCPAddr { return b.listener.Addr().(*net.TCPAddr) }

// URL returns the bound address in the form that a NATS client dials.
func (b *Broker) URL() string { return "nats://" + b.Addr().String() }

// Close disconnects all clients and frees the port.
func (b *Broker) Close() {
	_ = b.listener.Close()
	b.server.Shutdown()
	b.server.WaitForShutdown()
}
