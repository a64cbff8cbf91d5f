package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/remote"
	"github.com/polaunch/polaunch/launcher/internal/syncdir"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// noticeAfter is how long a start may take before the user is told whom it waits for.
const noticeAfter = 5 * time.Second

// Config says what agents to start, and how.
type Config struct {
	control.Settings
	Program control.Program
	Origin  control.Origin
	// Sync, if not nil, is the folder that each host gets a copy of.
	Sync *syncdir.Source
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

	own     control.HostInfo
	addr    netip.Addr // where the launcher listens
	member  atomic.Pointer[gossip.Member]
	members []*gossip.Member // so far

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
// Model, if not nil, is an agent of the job whose files the new ones must have too.
func (b *Agents) Start(ctx context.Context, list []hosts.Host, required, retries int, model *Agent) ([]*Agent, error) {
	agents := make([]*Agent, len(list))
	for i, host := range list {
		agents[i] = &Agent{Host: host}
	}
	b.started = append(b.started, agents...)
	err := b.start(ctx, agents, required, model)
	if kind := fault.KindOf(err); err != nil && kind != fault.Input && kind != fault.Recoverable {
		err = cmp.Or(firstToDie(ctx, agents[:required]), err)
	}
	struck := slices.IndexFunc(agents, func(a *Agent) bool { return fault.KindOf(a.Err) == fault.Recoverable })
	again := struck >= 0 && retries > 0 && ctx.Err() == nil
	for _, a := range agents {
		if a.conn != nil && (again || a.Err != nil && err == nil || err != nil && model != nil) {
			a.closeLinks()
			b.closing.Go(a.conn.Close)
		}
	}
	if !again {
		return agents, err
	}
	b.Log.Warn().Msgf("%v; starting the agents again", cmp.Or(err, fmt.Errorf("host %s: %w", list[struck].Name, agents[struck].Err)))
	return b.Start(ctx, list, required, retries-1, model)
}

func (b *Agents) start(ctx context.Context, agents []*Agent, required int, model *Agent) (err error) {
	if b.own, err = address.Observe(); err != nil {
		return err
	}
	compare := required > 0 && (len(agents) > 1 || model != nil)
	if err := b.each(ctx, agents, required, func(ctx context.Context, a *Agent) error { return b.boot(ctx, a, compare) }); err != nil {
		return err
	}
	if compare {
		if err := b.compareFiles(ctx, agents, model); err != nil {
			return err
		}
	}
	if err := b.listen(agents); err != nil {
		return err
	}
	if err := b.each(ctx, agents, required, b.link); err != nil {
		return err
	}
	return b.checkPairs(ctx, agents[:required])
}

// Rebind has agents listen where the job's others do, and returns their new handles.
func (b *Agents) Rebind(ctx context.Context, old []*Agent) (agents []*Agent) {
	for _, a := range old {
		agents = append(agents, &Agent{Host: a.Host, HostInfo: a.HostInfo, conn: a.conn})
	}
	b.started = append(b.started, agents...)
	_ = b.each(ctx, agents, 0, b.link) // none is required
	for _, a := range agents {
		if a.Err != nil {
			b.Retire(a)
		}
	}
	return agents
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

// Answers reports whether an instance answers the gossip's ping.
func (b *Agents) Answers(name, addr string) bool { return b.member.Load().Answers(name, addr) }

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
	for _, member := range b.members {
		member.Close()
	}
}
