package supervisor

import (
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
}

func (m *Machine) agentsStarted(e AgentsStarted) {
	if e.Err != nil {
		m.end(End{Err: e.Err})
		return
	}
	for _, agent := range e.Agents {
		switch name := agent.Host.Name; {
		case agent.Err == nil:
			m.hosts[name] = &host{Agent: agent}
		case m.phase == Connecting:
			m.dropSpare(name, agent.Err.Error())
		default:
			m.logf(Warning, "no new agent starts on %s: %v", name, agent.Err)
			m.retired = append(m.retired, name)
		}
	}
	if m.phase == WaitingForHosts {
		m.replan()
	} else if err := m.chooseKernels(); err != nil {
		m.end(End{Err: err})
	} else {
		m.begin()
	}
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

// liveHosts includes the spares, in the plan's order.
func (m *Machine) liveHosts() (live []*host) {
	for _, listed := range m.Plan.AllHosts() {
		if h := m.hosts[listed.Name]; h != nil && h.lost == "" {
			live = append(live, h)
		}
	}
	return live
}

func (m *Machine) dropSpare(name, why string) {
	m.logf(Warning, "going on without the spare host %s: %s", name, why)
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
	if slices.Contains(m.Plan.Spares, h.Host) {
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

// replaceHosts finds a place for the instances of hosts that are lost or broken.
// A spare comes first, then a new agent on the same host, then the survivors.
func (m *Machine) replaceHosts() {
	if cause := m.attempt.cause(); cause.Kind == fault.HostBroken {
		m.lose(m.hosts[cause.Host], cause.Message, cause.At, false)
	}
	var revived []hosts.Host
	for _, h := range m.attempt.hosts {
		switch {
		case h.lost == "":
		case h.revivable:
			revived = append(revived, h.Host)
		default:
			m.retired = append(m.retired, h.Host.Name)
		}
	}
	// The hosts that cannot come back have the first claim on the spares.
	for len(revived) > 0 && len(m.retired) < len(m.Plan.Spares) {
		m.retired, revived = append(m.retired, revived[0].Name), revived[1:]
	}
	if m.phase = WaitingForHosts; len(revived) > 0 {
		m.do(StartAgents{Hosts: revived})
	} else {
		m.replan()
	}
}

// replan restarts without the retired hosts, if the others have room.
func (m *Machine) replan() {
	moved := ""
	if len(m.retired) > 0 {
		next, err := m.Plan.Without(m.retired...)
		if err != nil {
			m.giveUp(err.Error())
			return
		}
		m.Plan, m.retired, moved = next, nil, next.Reason
	}
	m.restart(moved)
}
