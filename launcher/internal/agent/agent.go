package agent

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/doctor"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/numa"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

type agent struct {
	ctx     context.Context // ends when the launcher is gone
	quit    context.CancelFunc
	reaper  *proc.Reaper
	scratch string
	shared  sharedBytes

	// Set by Boot and Bind, before any link exists.
	job      control.Settings
	program  control.Program
	path     string
	env      []string
	topology numa.Topology
	network  control.Greeting
	addr     netip.Addr
	nats     string
	member   *gossip.Member
	shards   *shards

	launcherGossip atomic.Pointer[string]
	links          sync.Map // purpose → *wire.Peer
	current        atomic.Pointer[attempt]
	paused         atomic.Bool // by the user's Ctrl-Z
}

const linkBoot = "boot"

func serve(reaper *proc.Reaper, signals <-chan os.Signal, scratch string) error {
	defer clean(reaper, scratch)
	reaper.Batch() // for the NATS server
	a := &agent{reaper: reaper, scratch: scratch}
	a.ctx, a.quit = context.WithCancel(context.Background())
	defer a.quit()
	boot := wire.NewPeer(wire.Lines(os.Stdin, os.Stdout), a.answerBoot)
	a.links.Store(linkBoot, boot)
	for {
		select {
		case sig := <-signals:
			a.signalled(sig.(syscall.Signal))
		case <-boot.Done():
			a.abandon()
			return nil
		case <-a.ctx.Done():
			a.abandon()
			return nil
		}
	}
}

// abandon ends the instances. It hangs up first, so that a launcher that is still
// there sees a lost host, and not instances that did as they were asked.
func (a *agent) abandon() {
	if launcher := a.link(control.LinkControl); launcher != nil {
		launcher.Close()
	}
	if t := a.current.Load(); t != nil {
		grace := min(a.job.Grace, orphanGrace)
		t.stop(control.Stop{Grace: grace, Abort: true, JoinedGrace: grace})
		<-t.gone
	}
}

// signalled handles a signal to the agent itself, such as a scheduler sends to all its tasks.
func (a *agent) signalled(sig syscall.Signal) {
	switch launcher := a.link(control.LinkControl); {
	case sig == syscall.SIGUSR1 || sig == syscall.SIGUSR2:
		a.current.Load().signal(sig)
	case launcher != nil:
		launcher.Notify(control.Signal{Signal: sig})
	default:
		a.quit()
	}
}

func (a *agent) link(purpose string) *wire.Peer {
	link, _ := a.links.Load(purpose)
	peer, _ := link.(*wire.Peer)
	return peer
}

func (a *agent) attach(purpose string, m wire.Message) {
	a.links.Store(purpose, m.Peer())
	m.Reply(nil, nil)
}

// answerLauncher serves the control link. Whatever may take long gets a goroutine.
func (a *agent) answerLauncher(m wire.Message) {
	t := a.current.Load()
	switch body := m.Body.(type) {
	case control.Attach:
		go a.joinLauncher(m, body.Gossip)
	case control.FreePort:
		m.Reply(freePort(body.Port))
	case control.Start:
		a.shards.keepOnly(body.Snapshot)
		a.current.Store(a.begin(body))
	case control.Stop:
		t.stop(body)
	case control.Signal:
		if body.Signal == syscall.SIGSTOP || body.Signal == syscall.SIGCONT {
			a.paused.Store(body.Signal == syscall.SIGSTOP)
		}
		t.signal(body.Signal)
		m.Reply(nil, nil)
	case control.Resize:
		t.resize(body)
	case control.Input:
		go func() { m.Reply(nil, t.input(body.Data)) }()
	case control.To:
		go func() { m.Reply(t.ask(body)) }()
	case control.Buddy:
		t.setBuddy(body)
	case control.Keep:
		a.shards.dropBefore(body.Snapshot)
	case doctor.Question:
		go func() { m.Reply(body.Answer(a.ctx), nil) }()
	default:
		m.Refuse()
	}
}

func (a *agent) joinLauncher(m wire.Message, launcherGossip string) {
	timeout := control.ReachTimeout
	if a.addr.IsLoopback() {
		timeout = control.AnswerTimeout
	}
	ctx, cancel := context.WithTimeout(a.ctx, timeout)
	defer cancel()
	if err := a.member.Join(ctx, launcherGossip); err != nil {
		m.Reply(nil, fmt.Errorf("it cannot connect back to the launcher: %w; "+control.PortAdvice, err))
		return
	}
	a.launcherGossip.Store(&launcherGossip)
	a.attach(control.LinkControl, m)
	a.pulse(m.Peer(), launcherGossip)
}
