// Package bootstrap brings up a job's agents, all hosts at once, and takes them down.
//
// Each agent first greets with its addresses. Once all have, the launcher knows
// whether the job leaves this machine, and so where everyone should listen. Then
// each agent binds, the launcher dials it, and it joins the gossip: by the end
// both directions have been tried.
package bootstrap

import (
	"cmp"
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
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/remote"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// noticeAfter is how long a start may take before the user is told whom it waits for.
const noticeAfter = 5 * time.Second

// Config says what agents to start, and how.
type Config struct {
	control.Settings
	Program control.Program
	// Open starts an agent's process.
	Open func(context.Context, hosts.Host) (*remote.Conn, error)
	// Subnet, if set, is the network to use. Addr, if valid, is the launcher's address.
	Subnet string
	Addr   netip.Addr
	// ChosenEncrypt, if not nil, is the user's choice. Otherwise a job that leaves this machine is encrypted.
	ChosenEncrypt *bool
	// AllowDifferentFiles turns the error about programs that differ between hosts into a warning.
	AllowDifferentFiles bool
	// Console serves the output of the hosts that have none of their own.
	Console func(wire.Message)
	Log     zerolog.Logger
}

// Agents owns every agent that it has started, until [Agents.Close]. Calls of Start and
// Close must not overlap.
type Agents struct {
	Config
	handle func(*Agent, wire.Message)
	notify func(gossip.Event)

	own    control.Greeting
	member *gossip.Member

	started []*Agent
	closing sync.WaitGroup
}

// New returns a set with no agents. Handle gets whatever they send, and notify
// the gossip's events.
func New(c Config, handle func(*Agent, wire.Message), notify func(gossip.Event)) *Agents {
	return &Agents{Config: c, handle: handle, notify: notify}
}

// Start returns an agent for each host, with Err set if it did not come up. The
// first required hosts are needed: if one fails, the start ends with its error.
// If an agent dies or freezes on the way, all start again, up to retries times.
func (b *Agents) Start(ctx context.Context, list []hosts.Host, required, retries int) ([]*Agent, error) {
	agents := make([]*Agent, len(list))
	for i, host := range list {
		agents[i] = &Agent{Host: host}
	}
	b.started = append(b.started, agents...)
	err := b.start(ctx, agents, required)
	if kind := fault.KindOf(err); err != nil && kind != fault.Input && kind != fault.Recoverable {
		err = cmp.Or(firstToDie(ctx, agents[:required]), err)
	}
	struck := slices.IndexFunc(agents, func(a *Agent) bool { return fault.KindOf(a.Err) == fault.Recoverable })
	again := struck >= 0 && retries > 0 && ctx.Err() == nil
	for _, a := range agents {
		if again || a.Err != nil && err == nil {
			b.Retire(a)
		}
	}
	if !again {
		return agents, err
	}
	b.Log.Warn().Msgf("%v; starting the agents again", cmp.Or(err, fmt.Errorf("host %s: %w", list[struck].Name, agents[struck].Err)))
	return b.Start(ctx, list, required, retries-1)
}

func (b *Agents) start(ctx context.Context, agents []*Agent, required int) (err error) {
	if b.own, err = address.Observe(); err != nil {
		return err
	}
	listFiles := b.member == nil && len(agents) > 1
	if err := b.each(ctx, agents, required, func(ctx context.Context, a *Agent) error { return b.greet(ctx, a, listFiles) }); err != nil {
		return err
	}
	if b.member == nil {
		if err := b.compareFiles(agents); err != nil {
			return err
		}
		if err := b.listen(agents); err != nil {
			return err
		}
	}
	if err := b.each(ctx, agents, required, b.link); err != nil {
		return err
	}
	return b.checkPairs(ctx, agents[:required])
}

// each takes one step on all agents that have come so far.
func (b *Agents) each(ctx context.Context, agents []*Agent, required int, step func(context.Context, *Agent) error) error {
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
		b.Log.Warn().Msgf("still waiting for %s", strings.Join(names, ", "))
	})
	defer notice.Stop()
	wg.Wait()
	return context.Cause(ctx)
}

func (b *Agents) greet(ctx context.Context, a *Agent, listFiles bool) (err error) {
	if a.conn, err = b.Open(ctx, a.Host); err != nil {
		return err
	}
	ctx, cancel := b.withAnswerTimeout(ctx)
	defer cancel()
	boot := control.Boot{Settings: b.Settings, Program: b.Program, ListFiles: listFiles}
	if !a.conn.Inherits {
		boot.Env = os.Environ()
	}
	if a.Greeting, err = wire.Expect[control.Greeting](a.conn.Call(ctx, boot)); err != nil {
		return a.explain(err)
	}
	b.warn(a, a.Greeting.Warning)
	switch {
	case b.Subnet != "":
		a.Addr, err = address.InSubnet(a.Greeting, b.Subnet)
	case a.Machine != b.own.Machine:
		a.Addr, err = address.OfRemote(a.Greeting, b.own, func() []netip.Addr {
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

// listen starts the launcher's gossip: on loopback, unless a host is elsewhere.
func (b *Agents) listen(agents []*Agent) (err error) {
	other := slices.IndexFunc(agents, func(a *Agent) bool { return a.Err == nil && a.Machine != b.own.Machine })
	switch {
	case other < 0:
		b.Addr = address.Loopback
	case !b.Addr.IsValid():
		if b.Addr, err = address.Toward(agents[other].Addr); err != nil {
			return err
		}
	}
	b.Encrypt = *cmp.Or(b.ChosenEncrypt, new(other >= 0))
	b.member, err = gossip.Start(b.Settings, gossip.Options{Name: "launcher", Addr: b.Addr.String(), Notify: b.notify})
	return err
}

func (b *Agents) link(ctx context.Context, a *Agent) (err error) {
	ctx, cancel := b.withAnswerTimeout(ctx)
	defer cancel()
	if !a.Addr.IsValid() || b.Addr.IsLoopback() {
		a.Addr = b.Addr
	}
	if a.Bound, err = wire.Expect[control.Bound](a.conn.Call(ctx, control.Bind{Addr: a.Addr, Encrypt: b.Encrypt})); err != nil {
		return a.explain(err)
	}
	b.warn(a, a.Bound.Warning)
	for _, purpose := range []string{control.LinkOutput, control.LinkFiles, control.LinkControl} {
		handle := func(m wire.Message) { b.handle(a, m) }
		if purpose == control.LinkOutput {
			if handle = b.Console; a.conn.Console {
				continue
			}
		}
		stream, err := wire.Dial(ctx, a.NATS, b.Credentials(), purpose)
		if err != nil {
			return a.explainDial(ctx, err)
		}
		a.Control = wire.NewPeer(stream, handle)
		a.links = append(a.links, a.Control)
		if _, err := a.Control.Call(ctx, control.Attach{Gossip: b.member.Addr()}); err != nil {
			return a.explain(err)
		}
	}
	b.Log.Debug().Msgf("the agent on %s has pid %d and listens on %s", a.Host.Name, a.PID, a.NATS)
	return nil
}

// withAnswerTimeout outlasts the agent's own tries to connect, which give a better reason.
func (b *Agents) withAnswerTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := control.ReachTimeout + 2*b.HangTimeout
	return context.WithTimeoutCause(ctx, timeout, fault.Errorf(fault.Recoverable, "its agent has not answered for %v", timeout))
}

// Answers reports whether an instance answers the gossip's ping.
func (b *Agents) Answers(name, addr string) bool { return b.member.Answers(name, addr) }

// Retire ends an agent in the background. Nothing more of it is heard, should it return.
func (b *Agents) Retire(a *Agent) {
	a.closeLinks()
	if a.conn != nil {
		b.closing.Go(a.conn.Drop)
	}
}

// Close ends all agents and waits for them.
func (b *Agents) Close() {
	for _, a := range b.started {
		if a.conn != nil {
			b.closing.Go(a.conn.Close)
		}
	}
	b.closing.Wait()
	for _, a := range b.started {
		a.closeLinks()
	}
	if b.member != nil {
		b.member.Close()
	}
}
