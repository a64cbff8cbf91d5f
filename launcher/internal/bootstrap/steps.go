package bootstrap

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

func (b *Agents) boot(ctx context.Context, a *Agent, listFiles bool) (err error) {
	if a.conn, err = b.Open(ctx, a.Host); err != nil {
		return err
	}
	if b.Sync != nil {
		if err := b.sync(ctx, a); err != nil {
			return a.explain(fmt.Errorf("--sync: %w", err))
		}
	}
	ctx, cancel := b.withAnswerTimeout(ctx)
	defer cancel()
	boot := control.Boot{Origin: b.Origin, Settings: b.Settings, Program: b.Program, ListFiles: listFiles}
	if !a.conn.Inherits {
		boot.Env = os.Environ()
	}
	if a.HostInfo, err = wire.Expect[control.HostInfo](a.conn.Call(ctx, boot)); err != nil {
		return a.explain(err)
	}
	b.warn(a, a.HostInfo.Warning)
	switch {
	case b.Subnet != "":
		a.Addr, err = address.InSubnet(a.HostInfo, b.Subnet)
	case a.Machine != b.own.Machine:
		a.Addr, err = address.OfRemote(a.HostInfo, b.own, func() []netip.Addr {
			named, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", a.Host.Name) // it may be an alias of ssh's
			return named
		})
	}
	return err
}

func (b *Agents) warn(a *Agent, warning string) {
	if warning != "" {
		b.Log.Warn().Msgf("host %s: %s", a.Host.Name, warning)
	}
}

// listen starts the launcher's gossip: on loopback, until a host is elsewhere.
func (b *Agents) listen(agents []*Agent) (err error) {
	other := slices.IndexFunc(agents, func(a *Agent) bool { return a.Err == nil && a.Machine != b.own.Machine })
	addr := address.Loopback
	switch {
	case b.addr.IsValid() && (other < 0 || !b.addr.IsLoopback()):
		return nil
	case other >= 0 && b.Addr.IsValid():
		addr = b.Addr
	case other >= 0:
		if addr, err = address.Toward(agents[other].Addr); err != nil {
			return err
		}
	}
	member, err := gossip.Start(b.Settings, gossip.Options{Name: "launcher " + rand.Text(), Addr: addr.String(), Notify: b.notify})
	if err != nil {
		return err
	}
	b.member.Store(member)
	b.addr, b.members, b.Encrypt = addr, append(b.members, member), *cmp.Or(b.ChosenEncrypt, new(other >= 0))
	return nil
}

func (b *Agents) link(ctx context.Context, a *Agent) (err error) {
	ctx, cancel := b.withAnswerTimeout(ctx)
	defer cancel()
	if !a.Addr.IsValid() || b.addr.IsLoopback() {
		a.Addr = b.addr
	}
	if a.Bound, err = wire.Expect[control.Bound](a.conn.Call(ctx, control.Bind{Addr: a.Addr, Encrypt: b.Encrypt})); err != nil {
		return a.explain(err)
	}
	b.warn(a, a.Bound.Warning)
	if err := b.dial(ctx, a); err != nil {
		return a.explainDial(ctx, err)
	}
	var calls errgroup.Group
	for _, link := range a.links {
		calls.Go(func() error {
			_, err := link.Call(ctx, control.Attach{Gossip: b.member.Load().Addr()})
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return a.explain(err)
	}
	b.Log.Debug().Msgf("the agent on %s has pid %d and listens on %s", a.Host.Name, a.PID, a.NATS)
	return nil
}

// dial opens an agent's links, all at once, since each login takes several round trips.
func (b *Agents) dial(ctx context.Context, a *Agent) error {
	fromAgent := func(m wire.Message) { b.handle(a, m) }
	handlers := map[string]func(wire.Message){control.LinkControl: fromAgent, control.LinkFiles: fromAgent}
	if !a.conn.Console {
		handlers[control.LinkOutput] = b.Console
	}
	var mu sync.Mutex
	var dials errgroup.Group
	for purpose, handle := range handlers {
		dials.Go(func() error {
			stream, err := wire.Dial(ctx, a.NATS, b.Credentials(), purpose)
			if err != nil {
				return err
			}
			link := wire.NewPeer(stream, handle)
			mu.Lock()
			defer mu.Unlock()
			if a.links = append(a.links, link); purpose == control.LinkControl {
				a.Control = link
			}
			return nil
		})
	}
	return dials.Wait()
}

// withAnswerTimeout outlasts the agent's own tries to connect, which give a better reason.
func (b *Agents) withAnswerTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := control.ReachTimeout + 2*b.HangTimeout
	return context.WithTimeoutCause(ctx, timeout, fault.Errorf(fault.Recoverable, "its agent has not answered for %v", timeout))
}
