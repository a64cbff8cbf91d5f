package supervisor

import (
	"errors"
	"fmt"
	"time"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

// Phase is where a job stands.
type Phase int

// The phases, in the order of a job's life.
const (
	// Connecting waits for the first agents.
	Connecting Phase = iota
	// Starting waits for the port of the attempt's store.
	Starting
	// Running lasts until the instances are told to stop.
	Running
	// Stopping waits until nothing of the attempt is left.
	Stopping
	// WaitingForHosts waits for agents to take the place of lost ones.
	WaitingForHosts
	// Ended takes no more events.
	Ended
)

func (p Phase) String() string {
	return [...]string{"connecting", "starting", "running", "stopping", "waiting for hosts", "ended"}[p]
}

// Config is a job whose plan is made.
type Config struct {
	control.Settings
	Plan    plan.Plan
	Builtin bool
	// Kernels, if not nil, is the set that the user forces.
	Kernels    *kernel.Set
	MasterAddr string
	MasterPort int
	// WatchSuspended makes it a fault for any program to stay stopped by a signal.
	WatchSuspended bool
	// MinNodes, if set, makes the job elastic. Resizable says that each node brings instances of its own.
	MinNodes  int
	Resizable bool
	// JoinTimeout bounds the wait for nodes to come back.
	JoinTimeout time.Duration
}

// Machine is one job's state.
type Machine struct {
	Config
	phase   Phase
	now     time.Time
	actions []Action

	first     []plan.Host      // of the first plan
	hosts     map[string]*host // spares too
	kernels   kernel.Set
	policy    failure.Policy
	snapshot  *snapshot
	attempt   *attempt
	change    change
	announced bool // that the job has started

	lastTick, paused time.Time // of the launcher itself

	interruption *interruption
}

// New returns a job that is connecting, and the action that it waits on.
func New(c Config) (*Machine, []Action) {
	m := &Machine{Config: c, first: c.Plan.Hosts, hosts: map[string]*host{}, policy: failure.Policy{MaxRestarts: c.MaxRestarts, Builtin: c.Builtin}}
	m.startAgents(StartAgents{Hosts: c.Plan.AllHosts(), Required: len(c.Plan.Hosts)})
	return m, m.actions
}

// Phase returns where the job stands.
func (m *Machine) Phase() Phase { return m.phase }

// Step takes an event that happened at a time.
func (m *Machine) Step(event Event, now time.Time) []Action {
	m.now, m.actions = now, nil
	if m.phase != Ended {
		m.apply(event)
		m.advance()
	}
	return m.actions
}

func (m *Machine) apply(event Event) {
	switch e := event.(type) {
	case Tick:
		m.tick()
	case Interrupted:
		m.interrupt("", e)
	case AgentsStarted:
		m.agentsStarted(e)
	case AgentGone:
		m.lose(m.hosts[e.Host], e.Why, e.At, true)
	case Suspected:
		if h := m.hosts[e.Host]; h != nil {
			h.suspected = e.Missing
		}
	case HostBusy:
		if h := m.hosts[e.Host]; h != nil {
			h.silent = 0
		}
	case Message:
		m.fromHost(e)
	case Answer:
		m.answered(e)
	case InstanceSeen:
		m.instanceSeen(e)
	case PingAnswered:
		if m.isCurrent(e.Attempt) {
			m.attempt.instances[e.Instance].missedPing = !e.Answered
		}
	case HostOffered:
		m.change.offers = append(m.change.offers, e)
	case HostWithdrawn:
		m.change.withdrawals = append(m.change.withdrawals, e)
	case Superseded:
		m.superseded()
	case ShardsCopied:
		m.shardsCopied(e)
	case FilesClosed:
		m.conclude()
	}
}

// advance leaves a phase that has nothing more to wait for, whichever event has brought that about.
func (m *Machine) advance() {
	switch a := m.attempt; {
	case m.phase == Ended:
	case m.interruption != nil && m.interruption.left <= 0:
		m.endInterrupted()
	case m.interruption != nil && !m.underWay():
		if !m.interruption.leaving || !m.handOver() {
			m.endInterrupted()
		}
	case m.phase == Starting && m.failLostHosts():
		m.conclude()
	case m.underWay() && a.pending == 0 && !a.closing:
		m.phase, a.closing = Stopping, true
		m.do(CloseFiles{})
	}
	for m.phase != Ended && m.interruption == nil && !m.change.busy() && m.changeHosts() {
	}
}

func (m *Machine) tick() {
	// The wall clock goes on while a virtual machine is suspended.
	if now := m.now.Round(0); !m.lastTick.IsZero() && now.Sub(m.lastTick) > m.HangTimeout {
		m.paused = m.now
	}
	m.lastTick = m.now.Round(0)
	m.watchAbsence()
	m.watchHosts()
	if m.underWay() {
		m.announce()
		m.watchSettling()
		m.watchBarriers()
		m.watchPace()
	}
	if m.interruption != nil {
		m.interruption.left -= m.Tick()
	}
	m.do(Publish{})
}

// underWay reports whether an attempt may have processes.
func (m *Machine) underWay() bool { return m.phase == Running || m.phase == Stopping }

func (m *Machine) isCurrent(attempt int) bool { return m.underWay() && m.attempt.number == attempt }

// do drops whatever would follow the end.
func (m *Machine) do(a Action) {
	if m.phase != Ended {
		m.actions = append(m.actions, a)
	}
}

func (m *Machine) logf(level Level, format string, args ...any) {
	m.do(Log{level, fmt.Sprintf(format, args...)})
}

func (m *Machine) end(e End) {
	for _, call := range m.change.calls() {
		m.do(Reply{Call: call, Err: errors.New("the job has ended")})
	}
	m.do(e)
	m.phase = Ended
}
