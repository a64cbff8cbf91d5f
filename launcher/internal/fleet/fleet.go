// Package fleet brings up a job's agents, all hosts at once, and takes them down.
//
// Each agent first greets with its addresses. Once all have, the launcher knows
// whether the job leaves this machine, and so where everyone should listen. Then
// each agent binds, the launcher dials it, and it joins the gossip: by the end
// both directions have been tried.
package fleet

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/launch/hosts"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/reach"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// noticeAfter is how long a start may take before the user is told whom it waits for.
const noticeAfter = 5 * time.Second

// Config says what agents to start, and how.
type Config struct {
	control.Settings
	Program control.Program
	// Open starts an agent's process.
	Open func(context.Context, hosts.Host) (*reach.Conn, error)
	// Subnet, if set, is the network to use. Addr, if valid, is the launcher's address.
	Subnet string
	Addr   netip.Addr
	Log    zerolog.Logger
}

// Fleet owns every agent that it has started, until [Fleet.Close]. Start and
// Close must not overlap.
type Fleet struct {
	Config
	handle func(*Agent, wire.Message)
	notify func(gossip.Event)

	own    control.Greeting
	member *gossip.Member

	started []*Agent
	closing sync.WaitGroup
}

// New returns a fleet with no agents. Handle gets whatever they send, and notify
// the gossip's events.
func New(c Config, handle func(*Agent, wire.Message), notify func(gossip.Event)) *Fleet {
	return &Fleet{Config: c, handle: handle, notify: notify}
}

// Start returns an agent for each host, with Err set if it did not come up. The
// first required hosts are needed: if one fails, the start ends with its error.
// If an agent dies or freezes on the way, all start again, up to retries times.
func (f *Fleet) Start(ctx context.Context, list []hosts.Host, required, retries int) ([]*Agent, error) {
	agents := make([]*Agent, len(list))
	for i, host := range list {
		agents[i] = &Agent{Host: host}
	}
	f.started = append(f.started, agents...)
	err := f.start(ctx, agents, required)
	struck := slices.IndexFunc(agents, func(a *Agent) bool { return fault.KindOf(a.Err) == fault.Recoverable })
	if struck < 0 || retries == 0 || ctx.Err() != nil {
		return agents, err
	}
	f.Log.Warn().Msgf("host %s: %v; starting the agents again", list[struck].Name, agents[struck].Err)
	for _, a := range agents {
		f.Retire(a)
	}
	return f.Start(ctx, list, required, retries-1)
}

func (f *Fleet) start(ctx context.Context, agents []*Agent, required int) (err error) {
	if f.own, err = address.Observe(); err != nil {
		return err
	}
	if err := f.each(ctx, agents, required, f.greet); err != nil {
		return err
	}
	if f.member == nil {
		if err := f.listen(agents); err != nil {
			return err
		}
	}
	if err := f.each(ctx, agents, required, f.link); err != nil {
		return err
	}
	return f.checkPairs(ctx, agents[:required])
}

// each takes one step on all agents that have come so far.
func (f *Fleet) each(ctx context.Context, agents []*Agent, required int, step func(context.Context, *Agent) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var pending sync.Map
	var wg sync.WaitGroup
	for i, a := range agents {
		if a.Err != nil {
			continue
		}
		pending.Store(a.Host.Name, nil)
		wg.Go(func() {
			defer pending.Delete(a.Host.Name)
			if a.Err = step(ctx, a); a.Err != nil && i < required {
				fail(fmt.Errorf("host %s: %w", a.Host.Name, a.Err))
			}
		})
	}
	notice := time.AfterFunc(noticeAfter, func() {
		var names []string
		for name := range pending.Range {
			names = append(names, name.(string))
		}
		slices.Sort(names)
		f.Log.Warn().Msgf("still waiting for %s", strings.Join(names, ", "))
	})
	defer notice.Stop()
	wg.Wait()
	return context.Cause(ctx)
}

func (f *Fleet) greet(ctx context.Context, a *Agent) (err error) {
	if a.conn, err = f.Open(ctx, a.Host); err != nil {
		return err
	}
	ctx, cancel := f.withAnswerTimeout(ctx)
	defer cancel()
	boot := control.Boot{Settings: f.Settings, Program: f.Program}
	if !a.conn.Inherits {
		boot.Env = os.Environ()
	}
	if a.Greeting, err = wire.Ask[control.Greeting](ctx, a.conn.Peer, boot); err != nil {
		return a.explain(err)
	}
	if a.Warning != "" {
		f.Log.Warn().Msgf("host %s: %s", a.Host.Name, a.Warning)
	}
	switch {
	case f.Subnet != "":
		a.Addr, err = address.InSubnet(a.Greeting, f.Subnet)
	case a.Machine != f.own.Machine:
		a.Addr, err = address.OfRemote(a.Greeting, f.own, func() []netip.Addr {
			named, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", a.Host.Name) // it may be an alias of ssh's
			return named
		})
	}
	return err
}

// listen starts the launcher's gossip: on loopback, unless a host is elsewhere.
func (f *Fleet) listen(agents []*Agent) (err error) {
	remote := slices.IndexFunc(agents, func(a *Agent) bool { return a.Err == nil && a.Machine != f.own.Machine })
	switch {
	case remote < 0:
		f.Addr = address.Loopback
	case !f.Addr.IsValid():
		if f.Addr, err = address.Toward(agents[remote].Addr); err != nil {
			return err
		}
	}
	f.member, err = gossip.Start(f.Settings, gossip.Options{Name: "launcher", Addr: f.Addr.String(), Notify: f.notify})
	return err
}

func (f *Fleet) link(ctx context.Context, a *Agent) (err error) {
	ctx, cancel := f.withAnswerTimeout(ctx)
	defer cancel()
	if !a.Addr.IsValid() || f.Addr.IsLoopback() {
		a.Addr = f.Addr
	}
	if a.Bound, err = wire.Ask[control.Bound](ctx, a.conn.Peer, control.Bind{Addr: a.Addr}); err != nil {
		return a.explain(err)
	}
	for _, purpose := range []string{control.LinkOutput, control.LinkFiles, control.LinkControl} {
		stream, err := wire.Dial(ctx, a.NATS, f.Credentials(), purpose)
		if err != nil {
			return a.explainDial(ctx, err)
		}
		a.Control = wire.NewPeer(stream, func(m wire.Message) { f.handle(a, m) })
		a.links = append(a.links, a.Control)
		if _, err := a.Control.Call(ctx, control.Attach{Gossip: f.member.Addr()}); err != nil {
			return a.explain(err)
		}
	}
	f.Log.Debug().Msgf("the agent on %s has pid %d and listens on %s", a.Host.Name, a.PID, a.NATS)
	return nil
}

// withAnswerTimeout outlasts the agent's own tries to connect, which give a better reason.
func (f *Fleet) withAnswerTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := control.ReachTimeout + 2*f.HangTimeout
	return context.WithTimeoutCause(ctx, timeout, fault.Errorf(fault.Recoverable, "its agent has not answered for %v", timeout))
}

// Answers reports whether an instance answers the gossip's ping.
func (f *Fleet) Answers(instance gossip.Event) bool { return f.member.Answers(instance) }

// Retire ends an agent in the background. Nothing more of it is heard, should it return.
func (f *Fleet) Retire(a *Agent) {
	a.closeLinks()
	if a.conn != nil {
		f.closing.Go(a.conn.Drop)
	}
}

// Close ends all agents and waits for them.
func (f *Fleet) Close() {
	for _, a := range f.started {
		if a.conn != nil {
			f.closing.Go(a.conn.Close)
		}
	}
	f.closing.Wait()
	for _, a := range f.started {
		a.closeLinks()
	}
	if f.member != nil {
		f.member.Close()
	}
}
