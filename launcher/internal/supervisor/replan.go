package supervisor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher/internal/failure"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

// replaceHosts finds a place for the instances of hosts that are lost or broken.
// A spare comes first, then a new agent on the same host, then an unused host, then the survivors.
func (m *Machine) replaceHosts() {
	a, c := m.attempt, &m.change
	if len(a.failures) > 0 {
		if cause := a.cause(); cause.Kind == fault.HostBroken {
			m.lose(m.hosts[cause.Host], cause.Message, cause.At, false)
		}
	}
	unplaced := 0
	for _, h := range a.hosts {
		switch {
		case h.lost == "" || m.hosts[h.Host.Name] != h:
		case h.revivable && !h.evicted && !slices.Contains(c.retired, h.Host.Name):
			c.revive = append(c.revive, h.Host)
		default:
			unplaced++
		}
	}
	// The hosts that cannot come back have the first claim on the spares.
	if spares := min(max(len(m.Plan.Spares)-unplaced, 0), len(c.revive)); spares == len(c.revive) {
		c.revive = nil
	} else {
		c.revive = c.revive[spares:]
	}
	m.phase, c.due, c.absent = WaitingForHosts, true, 0
}

// replan begins the next attempt, unless that must wait for nodes or for agents.
func (m *Machine) replan() {
	c := &m.change
	if loopbackOnly := m.loopbackOnly(); loopbackOnly != nil {
		m.startAgents(StartAgents{Hosts: loopbackOnly, Rebind: true})
		return
	}
	next, err := m.nextPlan()
	if (err != nil || m.lostInPlan() > len(m.Plan.Spares)) && m.startUnused() {
		return
	}
	switch {
	case err == nil:
		m.adopt(next)
	case !m.Rejoin:
		m.giveUp(err.Error())
	case c.absent > m.JoinTimeout:
		m.giveUp(fmt.Sprintf("no node has come in %v, and %v", m.JoinTimeout, err))
	case c.absent == 0:
		c.absent++
		m.tell(m.attempt.causes()...)
		m.logf(Warning, "waiting up to %v for a node to come, since %v", m.JoinTimeout, err)
		m.do(Admit{true})
	}
}

func (m *Machine) lostInPlan() (n int) {
	for _, h := range m.Plan.Hosts {
		if m.hosts[h.Name].lost != "" {
			n++
		}
	}
	return n
}

// startUnused reports whether it has found a host to make a spare of. Each is tried once.
func (m *Machine) startUnused() bool {
	i := slices.IndexFunc(m.Plan.Unused, func(h hosts.Host) bool { return m.hosts[h.Name] == nil })
	if i >= 0 {
		m.startOffered(HostOffered{Host: m.Plan.Unused[i], unused: true})
		m.Plan.Unused = m.Plan.Unused[i+1:]
	}
	return i >= 0
}

func (m *Machine) watchAbsence() {
	if c := &m.change; m.phase == WaitingForHosts && c.absent > 0 {
		c.absent += m.Tick()
		c.due = c.due || c.absent > m.JoinTimeout
	}
}

// loopbackOnly lists the hosts that listen on loopback alone, if others are now beyond that.
func (m *Machine) loopbackOnly() (list []hosts.Host) {
	live := m.liveHosts()
	for _, h := range live {
		if (hosts.Host{Name: h.Addr}).Local() {
			list = append(list, h.Host)
		}
	}
	if len(list) == len(live) {
		return nil
	}
	return list
}

func (m *Machine) nextPlan() (next plan.Plan, err error) {
	var list []hosts.Host
	var gone []string
	for _, listed := range m.Plan.Hosts {
		switch h := m.hosts[listed.Name]; {
		case h.evicted && m.MinNodes == 0 && m.change.absent <= m.JoinTimeout:
			return next, fmt.Errorf("%s was stopped by SIGTERM", listed.Name)
		case h.lost != "" || slices.Contains(m.change.retired, listed.Name):
			gone = append(gone, listed.Name)
		default:
			list = append(list, h.Host)
		}
	}
	if m.MinNodes > 0 {
		return m.resize(append(list, m.Plan.Spares...))
	}
	next, next.Reason = m.Plan, ""
	if next, err = next.Without(gone...); err != nil && m.Rejoin {
		return next, fmt.Errorf("the other nodes have no room for the instances of %s", strings.Join(gone, ", "))
	} else if err != nil {
		return next, err
	}
	list = next.AllHosts()[:len(next.Hosts)]
	for _, spare := range next.Spares {
		if slices.Contains(m.change.added, spare.Name) {
			list = append(list, spare)
		}
	}
	if len(list) > len(next.Hosts) {
		return next.On(list, len(next.Instances))
	}
	return next, nil
}

func (m *Machine) resize(nodes []hosts.Host) (plan.Plan, error) {
	if len(nodes) < m.MinNodes {
		return plan.Plan{}, fmt.Errorf("the job has %s, and needs %d", plural.Count(len(nodes), "node"), m.MinNodes)
	}
	instances := len(m.Plan.Instances)
	if m.Resizable {
		instances, _ = plan.Request{Hosts: nodes}.Slots()
	}
	return m.Plan.On(nodes, instances)
}

// adopt says why the last attempt ended and what has moved, and begins the next.
func (m *Machine) adopt(next plan.Plan) {
	c, last := &m.change, m.attempt
	for _, name := range c.retired {
		if h := m.hosts[name]; h.lost == "" {
			c.leaving = append(c.leaving, h.Host)
		}
	}
	if m.Rejoin && m.MinNodes == 0 { // a job that goes on without a node still takes it back
		m.do(Admit{len(next.Hosts) < len(m.first)})
	}
	if c.absent == 0 {
		m.tell(last.causes()...)
	}
	m.tell(next.Reason)
	next.Reason = cmp.Or(next.Reason, m.Plan.Reason)
	m.Plan, c.added, c.retired = next, nil, nil
	m.logf(Warning, "restarting all instances (restart %d)%s", last.number+1, m.fromSnapshot())
	if m.snapshot == nil {
		m.releaseLeaving()
	}
	m.begin(last.number + 1)
}

func (m *Machine) tell(lines ...string) {
	for _, line := range lines {
		if line != "" {
			m.do(Log{Warning, line})
		}
	}
}

// causes has the cause of an attempt's end, if it failed, and any host that was lost meanwhile.
func (a *attempt) causes() (lines []string) {
	cause := failure.Failure{}
	if !a.planned {
		cause = a.cause()
		lines = []string{cause.Detail, cause.Headline() + cause.Machine()}
	}
	for _, f := range a.failures {
		if f.Instance == failure.NoInstance && f.Host != "" && f.Headline() != cause.Headline() {
			lines = append(lines, f.Headline())
		}
	}
	return lines
}
