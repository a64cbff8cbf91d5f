package supervisor

import (
	"cmp"
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/launcher/internal/failure"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

// host is one agent's life. A host whose agent is started again gets a new one.
type host struct {
	Agent
	backup    *host
	silent    time.Duration
	suspected bool
	// pending says that something of the attempt may be left there, and gone that this is only output.
	pending, gone bool

	lost   string // why, once it is
	lostAt time.Time
	// revivable says that only the agent has gone, so a new one might start there.
	revivable bool
	// evicted says that its node has been told to go, and may come again.
	evicted bool
}

// connected takes a job's first agents. If they had another leader before, their snapshot is taken over.
func (m *Machine) connected(e AgentsStarted) {
	for _, agent := range e.Agents {
		if agent.Err == nil {
			m.hosts[agent.Host.Name] = &host{Agent: agent}
		} else if e.Err == nil {
			m.dropSpare(agent.Host.Name, agent.Err.Error())
		}
	}
	if err := cmp.Or(e.Err, m.chooseKernels()); err != nil {
		m.end(End{Err: err})
		return
	}
	attempts := 0
	for _, h := range m.liveHosts() {
		attempts = max(attempts, h.Held.Attempts)
	}
	if m.takeOverSnapshot(); attempts > 0 {
		m.logf(Warning, "going on with job %s, which the other nodes were running%s", m.Job, m.fromSnapshot())
	}
	m.begin(attempts)
}

// chooseKernels counts the spares in, since the set must stay the same for the whole job.
func (m *Machine) chooseKernels() error {
	m.kernels = ^kernel.Set(0)
	for _, h := range m.liveHosts() {
		if m.kernels = min(m.kernels, h.Kernels); m.Kernels != nil && h.Kernels < *m.Kernels {
			return fault.Inputf("--kernels is %v, but the best that %s can run is %v", *m.Kernels, h.Host.Name, h.Kernels)
		}
	}
	if m.Kernels != nil {
		m.kernels = *m.Kernels
	}
	return nil
}

// liveHosts includes the spares and those that are leaving, in the plan's order.
func (m *Machine) liveHosts() (live []*host) {
	for _, listed := range append(m.Plan.AllHosts(), m.change.leaving...) {
		if h := m.hosts[listed.Name]; h != nil && h.lost == "" {
			live = append(live, h)
		}
	}
	return live
}

func (m *Machine) isSpare(name string) bool {
	return slices.ContainsFunc(m.Plan.Spares, func(h hosts.Host) bool { return h.Name == name })
}

func (m *Machine) dropSpare(name, why string) {
	m.logf(Warning, "going on without the spare host %s: %s", name, why)
	m.forgetSpare(name)
}

func (m *Machine) forgetSpare(name string) {
	m.Plan.Spares = slices.DeleteFunc(slices.Clone(m.Plan.Spares), func(h hosts.Host) bool { return h.Name == name })
}

func (h *host) failure() failure.Failure {
	return failure.Failure{
		Instance: failure.NoInstance, Host: h.Host.Name, Hostname: h.Hostname, At: h.lostAt,
		Kind: fault.Recoverable, External: true, Code: 1, What: "was lost", Message: h.lost,
	}
}

// failLostHosts reports whether an attempt that has yet to start has lost a host.
func (m *Machine) failLostHosts() bool {
	a := m.attempt
	for _, h := range a.hosts {
		if h.lost != "" {
			a.failures = append(a.failures, h.failure())
		}
	}
	return len(a.failures) > 0
}

// lose gives a host up. Its links are closed, so it can do no harm if it returns.
func (m *Machine) lose(h *host, why string, at time.Time, revivable bool) {
	if h == nil || h.lost != "" {
		return
	}
	h.lost, h.lostAt, h.revivable = why, at, revivable
	m.do(Retire{h.Host.Name})
	m.change.due = true
	// A leader that wakes to find itself alone may well have been replaced.
	alone := !slices.ContainsFunc(m.liveHosts(), func(h *host) bool { return !h.Local })
	if m.Rejoin && alone && !h.Local && !m.paused.IsZero() && m.now.Sub(m.paused) < 3*m.HangTimeout {
		m.superseded()
	}
	if m.isSpare(h.Host.Name) {
		m.dropSpare(h.Host.Name, why)
		m.replaceBackup(h)
	}
	if a := m.attempt; h.pending {
		h.pending = false
		if a.pending--; a.exited < len(a.instances) {
			m.fail(h.failure())
		}
	}
}

// stopped notes the end of a host's part in the attempt. An agent with an instance
// that it cannot kill is given up, since it would wait for that in every attempt.
func (m *Machine) stopped(h *host, stuck []int) {
	h.pending = false
	m.attempt.pending--
	for _, index := range stuck {
		m.logf(Warning, "instance %d on %s (pid %d) has outlived SIGKILL and is left there: a driver, a file system or a debugger holds it",
			index, h.Host.Name, m.attempt.instances[index].pid)
		m.lose(h, "it cannot end an instance", m.now, true)
	}
}
