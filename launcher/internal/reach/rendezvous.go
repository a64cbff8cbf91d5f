package reach

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/secret"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

const (
	// rendezvousTimeout allows for a scheduler that starts the nodes minutes apart.
	rendezvousTimeout = 10 * time.Minute
	noticeInterval    = 10 * time.Second
)

// Rendezvous is one node's view of a job that the user starts on every node.
// The nodes meet under mutual TLS that derives from the token, which is never sent.
type Rendezvous struct {
	Endpoint string
	Token    secret.Secret
	Arrival  control.Arrival
	Log      zerolog.Logger
}

// Meet finds out which node this is. Node 0 gets a listener, for [Rendezvous.Gather];
// any other a connection to node 0, for [Rendezvous.Attend].
func (r Rendezvous) Meet(ctx context.Context) (net.Listener, net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, rendezvousTimeout)
	defer cancel()
	began, notices := time.Now(), 1
	// Nothing announces that node 0, or its name, has come up.
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if listener, err := r.lead(ctx); listener != nil || err != nil {
			return listener, nil, err
		}
		conn, err := r.dial(ctx)
		if err == nil || fault.KindOf(err) == fault.Input {
			return nil, conn, err
		}
		if time.Since(began) > time.Duration(notices)*noticeInterval {
			notices *= 3
			r.Log.Warn().Msgf("still waiting for node 0 at %s: %v", r.Endpoint, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, nil, fmt.Errorf("node 0 did not answer at %s in %v: %w", r.Endpoint, rendezvousTimeout, err)
		}
	}
}

// lead listens if this node is node 0.
func (r Rendezvous) lead(ctx context.Context) (net.Listener, error) {
	host, port, err := net.SplitHostPort(r.Endpoint)
	if err != nil {
		return nil, fault.Inputf("the rendezvous endpoint: %w", err)
	}
	if r.Arrival.Rank > 0 {
		return nil, nil
	}
	owned := ownsName(ctx, host)
	if r.Arrival.Rank < 0 && !owned {
		return nil, nil
	}
	// A name may mean another address to the other nodes than it does here.
	if _, err := netip.ParseAddr(host); !owned || err != nil && host != "localhost" {
		host = ""
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if errors.Is(err, syscall.EADDRINUSE) && r.Arrival.Rank < 0 {
		return nil, nil // another node on this machine came first
	}
	if err != nil {
		return nil, fault.Inputf("node 0 cannot use port %s of the rendezvous endpoint: %w", port, err)
	}
	return listener, nil
}

func ownsName(ctx context.Context, host string) bool {
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	own, _ := address.Observe()
	return slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
		return addr.IsLoopback() || address.InterfaceOf(own, addr.Unmap()) != ""
	})
}

func (r Rendezvous) dial(ctx context.Context) (net.Conn, error) {
	dialer := tls.Dialer{Config: r.Token.TLS(), NetDialer: &net.Dialer{Timeout: control.ReachTimeout}}
	conn, err := dialer.DialContext(ctx, "tcp", r.Endpoint)
	if _, wrong := errors.AsType[*tls.CertificateVerificationError](err); wrong {
		return nil, fault.Inputf("the polaunch at %s has another POLAUNCH_TOKEN than this node", r.Endpoint)
	}
	if _, foreign := errors.AsType[tls.RecordHeaderError](err); foreign {
		return nil, fault.Inputf("another program than polaunch listens at %s; choose another port", r.Endpoint)
	}
	return conn, err
}
