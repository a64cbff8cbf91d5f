package agent

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/doctor"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/numa"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/program"
	"github.com/polaunch/polaunch/launcher/internal/python"
	"github.com/polaunch/polaunch/launcher/internal/store"
	"github.com/polaunch/polaunch/launcher/internal/syncdir"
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
	paths    []string // of each command's program
	env      []string
	topology numa.Topology
	host     control.HostInfo
	addr     netip.Addr
	nats     string
	member   *gossip.Member
	shards   *shards
	copy     *syncdir.Copy // with --sync

	commands      []program.Command
	python        bool
	linksMPI      bool
	glooInterface string
	forkServers   map[int]*python.ForkServer // by command; only the attempt that is starting uses it

	launcherGossip atomic.Pointer[string]
	links          sync.Map   // purpose → *wire.Peer
	attached       sync.Mutex // held while the heartbeat runs
	current        atomic.Pointer[attempt]
	paused         atomic.Bool // by the user's Ctrl-Z
	store          atomic.Pointer[store.Server]
	lastSignal     atomic.Pointer[passedSignal]
}

const linkBoot = "boot"

func serve(reaper *proc.Reaper, signals <-chan os.Signal, scratch string) error {
	defer clean(reaper, scratch)
	reaper.Batch() // for the NATS server
	go growFileTable()
	a := &agent{reaper: reaper, scratch: scratch, shards: newShards(), forkServers: map[int]*python.ForkServer{}}
	a.ctx, a.quit = context.WithCancel(context.Background())
	defer a.quit()
	stream := wire.Lines(os.Stdin, os.Stdout)
	if os.Getenv(control.EncryptVariable) != "" {
		stream, _ = wire.Encrypt(stream, true), os.Unsetenv(control.EncryptVariable)
	}
	boot := wire.NewPeer(stream, a.answerBoot)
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

// growFileTable makes room for 512 descriptors while the agent boots. Each time that Linux doubles
// the table of a process with threads, the caller sleeps for milliseconds.
func growFileTable() {
	if fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 511); err == nil {
		_ = unix.Close(fd)
	}
}

// abandon ends the instances. It hangs up first, so that a launcher that is still
// there sees a lost host, and not instances that did as they were asked.
func (a *agent) abandon() {
	for _, purpose := range []string{control.LinkControl, control.LinkFiles} {
		if link, ok := a.links.LoadAndDelete(purpose); ok {
			link.(*wire.Peer).Close()
		}
	}
	if t := a.current.Load(); t != nil {
		grace := min(a.job.Grace, orphanGrace)
		t.stop(control.Stop{Grace: grace, Abort: true, JoinedGrace: grace})
		<-t.gone
	}
	a.paused.Store(false)
}

// signalled handles a signal to the agent itself, such as a scheduler sends to all its tasks.
func (a *agent) signalled(sig syscall.Signal) {
	switch launcher := a.link(control.LinkControl); {
	case sig == syscall.SIGUSR1 || sig == syscall.SIGUSR2:
		a.pass(sig, false)
	case launcher != nil:
		launcher.Notify(control.Signal{Signal: sig})
	default:
		a.quit()
	}
}

// passedSignal is one that was passed on to the instances.
type passedSignal struct {
	sig          syscall.Signal
	fromLauncher bool
	at           time.Time
}

// pass hands a signal on, unless it has just come by the other way: a scheduler
// signals the launcher and the agents alike.
func (a *agent) pass(sig syscall.Signal, fromLauncher bool) {
	last := a.lastSignal.Swap(&passedSignal{sig, fromLauncher, time.Now()})
	if last != nil && last.sig == sig && last.fromLauncher != fromLauncher && time.Since(last.at) < time.Second {
		a.lastSignal.Store(nil)
		return
	}
	a.current.Load().signal(sig)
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

func (a *agent) answerConsole(m wire.Message) {
	if size, ok := m.Body.(control.Resize); ok {
		a.current.Load().resize(size)
	} else {
		a.attach(control.LinkOutput, m)
	}
}

// answerLauncher serves the control link. Whatever may take long gets a goroutine.
func (a *agent) answerLauncher(m wire.Message) {
	t := a.current.Load()
	switch body := m.Body.(type) {
	case control.Attach:
		go a.joinLauncher(m, body.Gossip)
	case control.OpenStore:
		m.Reply(a.openStore(body))
	case control.Start:
		a.shards.keepOnly(control.Keep{Snapshot: body.Snapshot, Shards: len(body.Sources)})
		a.current.Store(a.begin(m.Peer(), body))
	case control.Stop:
		t.stop(body)
	case control.Signal:
		if body.Signal == syscall.SIGSTOP || body.Signal == syscall.SIGCONT {
			a.paused.Store(body.Signal == syscall.SIGSTOP)
		}
		a.pass(body.Signal, true)
		m.Reply(nil, nil)
	case control.To:
		go func() { m.Reply(t.probe(body.Instance, body.Body.(control.Probe))) }()
	case control.BackupHost:
		t.setBackup(body)
	case control.Exchanged:
		t.world.Store(body.Values)
	case control.Keep:
		a.shards.dropBefore(body)
	case control.ListFiles:
		go func() { m.Reply(control.ListFiles{Files: a.listFiles()}, nil) }()
	case doctor.Question:
		go func() { m.Reply(body.Answer(a.ctx), nil) }()
	default:
		m.Refuse()
	}
}

func (a *agent) joinLauncher(m wire.Message, launcherGossip string) {
	a.attached.Lock()
	defer a.attached.Unlock()
	timeout := control.ReachTimeout
	if a.addr.IsLoopback() {
		timeout = control.AnswerTimeout
	}
	ctx, cancel := context.WithTimeout(a.ctx, timeout)
	defer cancel()
	if err := a.member.Join(ctx, launcherGossip); err != nil {
		if a.ctx.Err() == nil { // or the agent is ending, which is the better explanation
			m.Reply(nil, fmt.Errorf("it cannot connect back to the launcher: %w; "+control.PortAdvice, err))
		}
		return
	}
	a.launcherGossip.Store(&launcherGossip)
	a.attach(control.LinkControl, m)
	switch a.heartbeat(m.Peer(), launcherGossip); {
	case a.link(control.LinkControl) != m.Peer(): // the agent itself has hung up
	case a.job.Rejoin: // with the snapshots that another launcher will need
		a.abandon()
		a.link(linkBoot).Notify(control.LeaderLost{})
	default:
		a.quit()
	}
}
