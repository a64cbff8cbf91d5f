package agent

import (
	"cmp"
	"context"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/mpi"
	"github.com/polaunch/polaunch/launcher/internal/numa"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// attempt is this host's part in one start of all instances. The methods that
// serve the launcher accept a nil attempt, which is what a spare host has.
type attempt struct {
	control.Start
	agent    *agent
	nats     string // the agent's address, which may change after the attempt
	launcher *wire.Peer
	files    *wire.Peer
	console  *wire.Peer
	output   *forwarder
	streams  control.Streams // once startAll has asked the console
	world    *mpi.World      // or nil
	pmix     net.Addr
	cores    int // that this host may use

	ctx       context.Context // ends with the attempt's processes
	cancel    context.CancelFunc
	fileCalls chan struct{} // bounds the bytes on their way to the run's folder
	started   chan struct{} // closed when no more instances will start
	stopped   chan struct{} // closed when stopping is set
	gone      chan struct{} // closed when no process is left
	reports   sync.WaitGroup

	roster      control.Roster
	rosterKnown chan struct{}

	mu        sync.Mutex
	memory    *os.File // for the collectives
	instances []*instance
	stopping  bool
	backup    backup
}

func (a *agent) begin(launcher *wire.Peer, start control.Start) *attempt {
	t := &attempt{
		Start: start, agent: a, nats: a.nats, cores: a.topology.Usable(),
		launcher:  launcher,
		files:     a.link(control.LinkFiles),
		console:   a.link(control.LinkOutput),
		output:    newForwarder(a.ctx, a.link(control.LinkOutput), start.Attempt),
		fileCalls: make(chan struct{}, folder.HostWindow),
		started:   make(chan struct{}),
		stopped:   make(chan struct{}),
		gone:      make(chan struct{}),

		rosterKnown: make(chan struct{}),
	}
	t.ctx, t.cancel = context.WithCancel(a.ctx)
	t.setBackup(start.BackupHost)
	go t.startAll(t.serveMPI())
	return t
}

func (t *attempt) startAll(err error) {
	defer close(t.started)
	open := control.OpenStreams{Attempt: t.Attempt}
	for _, index := range t.Plan.Hosts[t.Host].Instances {
		open.Instances = append(open.Instances, t.Plan.Instances[index])
	}
	if err == nil {
		t.streams, err = wire.Ask[control.Streams](t.agent.ctx, t.console, open)
	}
	if err != nil {
		first := &instance{Instance: open.Instances[0], attempt: t}
		first.failedToStart(err)
		return
	}
	var bindings []numa.Binding
	if kind := t.agent.program.Binding; kind != "" {
		bindings = t.agent.topology.Bind(kind, len(open.Instances))
	}
	for local, place := range open.Instances {
		in := &instance{Instance: place, attempt: t, connect: t.streams.Instances[local]}
		if bindings != nil {
			in.binding = &bindings[local]
		}
		if !t.startOne(in) {
			return
		}
	}
}

func (t *attempt) startOne(in *instance) bool {
	err := in.awaitForkServer()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopping {
		return false
	}
	if t.memory == nil && err == nil {
		t.memory, err = memfile.New("collective")
	}
	if err == nil {
		err = in.start()
	}
	if err != nil {
		in.failedToStart(err)
		return false
	}
	t.instances = append(t.instances, in)
	if t.agent.paused.Load() { // by a Ctrl-Z that came before its turn
		t.agent.reaper.SignalGroup(in.pid, syscall.SIGSTOP)
	}
	return true
}

// stop asks the instances to end. A later call can only shorten their time.
func (t *attempt) stop(stop control.Stop) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopping {
		t.stopping = true
		close(t.stopped)
		go t.finish()
	}
	var pids []int
	for _, in := range t.instances {
		if in.stop(stop) {
			pids = append(pids, in.pid)
		}
	}
	sig := cmp.Or(stop.Signal, syscall.SIGTERM)
	if t.agent.program.Builtin && sig != syscall.SIGINT { // it saves on these two alone
		sig = syscall.SIGTERM
	}
	go t.agent.reaper.Terminate(t.ctx, pids, sig, stop.Grace/2)
}

// finish waits out the grace time, sweeps up, and tells the launcher last.
func (t *attempt) finish() {
	<-t.started
	ctx, cancel := context.WithTimeout(context.Background(), t.agent.job.Grace+t.exitTime())
	defer cancel()
	t.agent.reaper.AwaitGroups(ctx)
	withKillTimeout(t.agent.reaper.Sweep)
	t.agent.store.Swap(nil).Close()
	if t.world != nil {
		mpi.Clean(t.world.Dir)
	}
	t.cancel()
	close(t.gone)

	stopped := control.Stopped{Attempt: t.Attempt}
	t.mu.Lock()
	for _, in := range t.instances {
		if !in.ended.Load() {
			stopped.Stuck = append(stopped.Stuck, in.Index)
		}
		in.release()
	}
	t.instances = nil
	_ = t.memory.Close()
	t.mu.Unlock()
	if stopped.Stuck == nil {
		t.reports.Wait()
	}
	t.output.drain()
	t.launcher.Notify(stopped)
}

// exitTime is what [instance.stop] has added to the grace time.
func (t *attempt) exitTime() (extra time.Duration) {
	t.each(func(in *instance) {
		if in.raising.Load() {
			extra = t.agent.job.Grace
		}
	})
	return extra
}

func (t *attempt) each(do func(*instance)) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, in := range t.instances {
		do(in)
	}
}

// signal stops and continues whole groups, as a shell does. Any other signal goes to the
// program alone, because it would kill helpers that do not expect it.
func (t *attempt) signal(sig syscall.Signal) {
	var pids []int
	t.each(func(in *instance) {
		switch {
		case sig == syscall.SIGSTOP || sig == syscall.SIGCONT:
			t.agent.reaper.SignalGroup(in.pid, sig)
		case in.link != nil:
			in.joined.Signal(sig)
		case !t.agent.program.Builtin: // which is ready for signals only once it has joined
			pids = append(pids, in.pid)
		}
	})
	if pids != nil {
		t.agent.reaper.Deliver(pids, sig)
	}
}

func (t *attempt) resize(size control.Resize) {
	t.each(func(in *instance) { in.resize(size) })
}
