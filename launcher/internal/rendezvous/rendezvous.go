package rendezvous

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/secret"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

const noticeInterval = 10 * time.Second

// Rendezvous is one node's view of the job.
type Rendezvous struct {
	Endpoint string
	Token    secret.Secret
	Arrival  control.Arrival
	// Lead, if not nil, says whether this node leads. Otherwise the one that owns the endpoint does.
	Lead *bool
	// Dynamic says that the nodes' ranks only put them in order, and count for nothing if two are equal.
	Dynamic bool
	// Timeout bounds the wait for nodes, and LastCall that for more than an elastic job needs.
	Timeout, LastCall time.Duration
	// Waiting is called whenever this node has found no fault, and waits for others.
	Waiting func()
	Log     zerolog.Logger
}

// Meet finds out which node this is, and returns one of the two.
func (r Rendezvous) Meet(ctx context.Context) (*Leader, *Follower, error) {
	r.Arrival.Process = rand.Text()
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	began, notices := time.Now(), 1
	// Nothing announces that the leader, or its name, has come up.
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		listener, err := r.listen(ctx)
		if err != nil {
			return nil, nil, err
		} else if listener != nil {
			r.Waiting()
			return newLeader(r, listener), nil, nil
		}
		leader, err := r.arrive(ctx)
		if fault.KindOf(err) == fault.Input {
			return nil, nil, err
		}
		r.Waiting()
		if err == nil {
			return nil, &Follower{Via: leader.via, rendezvous: r, leader: leader}, nil
		}
		if time.Since(began) > time.Duration(notices)*noticeInterval {
			notices *= 3
			r.Log.Warn().Msgf("still waiting for node 0 at %s: %v", r.Endpoint, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, nil, fmt.Errorf("node 0 did not answer at %s in %v: %w", r.Endpoint, r.Timeout, err)
		}
	}
}

// listen returns a listener if this node leads. It is on all addresses, since the
// other nodes may know this one by another name.
func (r Rendezvous) listen(ctx context.Context) (net.Listener, error) {
	host, port, err := net.SplitHostPort(r.Endpoint)
	if err != nil {
		return nil, fault.Inputf("the rendezvous endpoint: %w", err)
	}
	if r.Lead != nil && !*r.Lead || r.Lead == nil && !ownsName(ctx, host) {
		return nil, nil
	}
	listener, err := net.Listen("tcp", ":"+port)
	if errors.Is(err, syscall.EADDRINUSE) && (r.Lead == nil || r.Dynamic) {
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
	return strings.EqualFold(host, own.Hostname) || slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
		return addr.IsLoopback() || addr.Unmap().IsUnspecified() || address.InterfaceOf(own, addr.Unmap()) != ""
	})
}

// leaderLink is a follower's link to a leader that has admitted it.
type leaderLink struct {
	*wire.Peer
	control.Admitted
	calls chan wire.Message
	via   netip.Addr
}

// arrive introduces this node at the endpoint.
func (r Rendezvous) arrive(ctx context.Context) (*leaderLink, error) {
	dialer := tls.Dialer{Config: r.Token.TLS(), NetDialer: &net.Dialer{Timeout: control.ReachTimeout}}
	conn, err := dialer.DialContext(ctx, "tcp", r.Endpoint)
	if _, wrong := errors.AsType[*tls.CertificateVerificationError](err); wrong {
		return nil, fault.Inputf("the polaunch at %s has another POLAUNCH_TOKEN than this node", r.Endpoint)
	}
	if _, foreign := errors.AsType[tls.RecordHeaderError](err); foreign {
		return nil, fault.Inputf("another program than polaunch listens at %s; choose another port", r.Endpoint)
	}
	if err != nil {
		return nil, err
	}
	l := &leaderLink{via: address.Of(conn.LocalAddr()), calls: make(chan wire.Message, 16)}
	l.Peer = wire.NewPeer(conn, func(m wire.Message) { l.calls <- m })
	if l.Admitted, err = wire.Ask[control.Admitted](ctx, l.Peer, r.Arrival); err != nil {
		l.Close()
		return nil, fmt.Errorf("node 0 at %s: %w", r.Endpoint, err)
	}
	return l, nil
}
