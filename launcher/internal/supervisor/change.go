package supervisor

import (
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

// change is all that is under way to give a job other hosts. A lost host, a host that the user
// adds or removes, and a node that comes or goes all take one path: agents start, the attempt
// stops, and the next has a new plan. Agents start in one batch at a time.
type change struct {
	starting *StartAgents
	offered  *HostOffered // for which they are starting
	copying  []ShardCopy  // from hosts that are going

	offers      []HostOffered
	withdrawals []HostWithdrawn
	revive      []hosts.Host

	// The next plan is with the added, which are spares until then, and without the retired.
	added, retired []string
	// leaving keep their agents until a newer snapshot needs them no more.
	leaving []hosts.Host
	waiting []any // calls to answer when the next attempt starts

	due    bool          // the next plan has not been tried since something changed
	absent time.Duration // for which it has lacked nodes
}

func (c *change) busy() bool { return c.starting != nil || c.copying != nil }

func (c *change) calls() []any {
	calls := c.waiting
	if c.offered != nil {
		calls = append(calls, c.offered.Call)
	}
	for _, e := range c.offers {
		calls = append(calls, e.Call)
	}
	for _, e := range c.withdrawals {
		calls = append(calls, e.Call)
	}
	return slices.DeleteFunc(calls, func(call any) bool { return call == nil })
}

func (m *Machine) startAgents(start StartAgents) {
	m.change.starting = &start
	m.do(start)
}

// changeHosts takes the next step, and reports whether there was one.
func (m *Machine) changeHosts() bool {
	c, waiting := &m.change, m.phase == WaitingForHosts
	// A node may be back before its last process has been missed.
	offer := slices.IndexFunc(c.offers, func(e HostOffered) bool { return waiting || e.Call != nil || !m.inPlan(e.Host.Name) })
	switch {
	case waiting && slices.ContainsFunc(m.liveHosts(), func(h *host) bool { return h.evicted }):
		m.releaseEvicted()
	case waiting && c.revive != nil:
		m.startAgents(StartAgents{Hosts: c.revive})
		c.revive = nil
	case offer >= 0:
		e := c.offers[offer]
		c.offers = slices.Delete(c.offers, offer, offer+1)
		m.consider(e)
	case waiting && c.due:
		c.due = false
		m.replan()
	case m.phase != Running:
		return false
	case len(c.withdrawals) > 0:
		m.withdraw(c.withdrawals[0])
		c.withdrawals = c.withdrawals[1:]
	case len(c.added)+len(c.retired) > 0 && len(m.attempt.failures) == 0:
		m.stopToMove(m.snapshot != nil)
	case slices.ContainsFunc(m.attempt.hosts, func(h *host) bool { return h.evicted }):
		m.stopToMove(false)
	default:
		return false
	}
	return true
}

func (m *Machine) inPlan(name string) bool {
	return slices.ContainsFunc(m.Plan.Hosts, func(h plan.Host) bool { return h.Name == name })
}

func (m *Machine) reply(call any, err error) {
	if call != nil {
		m.do(Reply{Call: call, Err: err})
	}
}

func (m *Machine) consider(e HostOffered) {
	name := e.Host.Name
	if h := m.hosts[name]; h != nil && h.lost == "" && (m.inPlan(name) || m.isSpare(name) && e.Call != nil) {
		m.reply(e.Call, fault.Inputf("%s is in the job already", name))
		return
	}
	if e.Host.Slots == 0 && e.Call != nil {
		e.Host.Slots = m.Plan.Hosts[0].Slots
	}
	leaving := len(m.change.leaving)
	m.change.leaving = slices.DeleteFunc(m.change.leaving, func(h hosts.Host) bool { return h.Name == name })
	if h := m.hosts[name]; len(m.change.leaving) < leaving && h.lost == "" && h.Host.User == e.Host.User { // whose shards are still needed
		h.Host, m.change.due = e.Host, true
		m.makeRoom(h, e.Call)
		return
	}
	m.lose(m.hosts[name], "it has been started again", m.now, false)
	m.startOffered(e)
}

func (m *Machine) startOffered(e HostOffered) {
	m.change.offered = &e
	m.startAgents(StartAgents{Hosts: []hosts.Host{e.Host}, Required: 1})
}

func (m *Machine) agentsStarted(e AgentsStarted) {
	c := &m.change
	start, offer := c.starting, c.offered
	switch c.starting, c.offered, c.due = nil, nil, true; {
	case m.phase == Connecting:
		m.connected(e)
	case offer != nil:
		m.take(*offer, e)
	default:
		for _, agent := range e.Agents {
			switch name := agent.Host.Name; {
			case start.Rebind && agent.Err == nil:
				m.hosts[name].Agent, m.hosts[name].silent = agent, 0
			case start.Rebind:
				m.hosts[name].lost = agent.Err.Error()
				m.forgetSpare(name)
			case agent.Err == nil:
				m.hosts[name] = &host{Agent: agent}
			default:
				m.logf(Warning, "no new agent starts on %s: %v", name, agent.Err)
				c.retired = append(c.retired, name)
			}
		}
	}
}

// take accepts a host whose agent has started. One that is refused leaves the job as it was.
func (m *Machine) take(offer HostOffered, e AgentsStarted) {
	agent, name := e.Agents[0], offer.Host.Name
	if e.Err == nil && agent.Kernels < m.kernels && (m.Builtin || m.attempt.seen > 0) {
		e.Err = fault.Inputf("the job computes with the %v kernels, and the best that %s can run is %v", m.kernels, name, agent.Kernels)
		m.do(Retire{name})
	}
	if e.Err != nil {
		m.logf(Warning, "going on without %s: %v", name, e.Err)
		if m.reply(offer.Call, e.Err); offer.Call == nil && !offer.unused {
			m.do(Reject{name, e.Err})
		}
		return
	}
	m.hosts[name], m.kernels = &host{Agent: agent}, min(m.kernels, agent.Kernels)
	if offer.unused {
		m.Plan.Spares = append(slices.Clip(m.Plan.Spares), offer.Host)
	} else {
		m.makeRoom(m.hosts[name], offer.Call)
	}
}

func (m *Machine) makeRoom(h *host, call any) {
	c, name := &m.change, h.Host.Name
	m.logf(Info, "host %s joins the job", name)
	if c.retired = slices.DeleteFunc(c.retired, func(other string) bool { return other == name }); !m.inPlan(name) {
		m.Plan.Spares = slices.Insert(slices.Clone(m.Plan.Spares), min(len(c.added), len(m.Plan.Spares)), h.Host)
		if m.Plan.RankTable != "" || !m.Resizable && len(m.Plan.Hosts) == len(m.Plan.Instances) {
			m.logf(Info, "no instance can move to %s, so it is a spare", name)
			m.reply(call, nil)
			return
		}
		c.added = append(c.added, name)
	}
	c.waiting = append(c.waiting, call)
}

func (m *Machine) withdraw(e HostWithdrawn) {
	c := &m.change
	_, err := m.Plan.Without(append(slices.Clone(c.retired), e.Host)...)
	switch {
	case m.isSpare(e.Host):
		h := m.hosts[e.Host] // which may have had instances a moment ago, and be the only one to hold their shards
		m.dropSpare(e.Host, "it was removed")
		m.replaceBackup(h)
		if c.leaving = append(c.leaving, h.Host); m.snapshot == nil {
			m.releaseLeaving()
		}
		m.reply(e.Call, nil)
	case !m.inPlan(e.Host):
		m.reply(e.Call, fault.Inputf("%s is not one of the job's hosts", e.Host))
	case err != nil:
		m.reply(e.Call, fault.Mark(fault.Input, err))
	default:
		m.logf(Info, "host %s leaves the job", e.Host)
		c.retired, c.waiting = append(c.retired, e.Host), append(c.waiting, e.Call)
	}
}

// stopToMove ends an attempt that has not failed. Joined instances that will go on from
// a snapshot are killed at once. Otherwise all get the time to save.
func (m *Machine) stopToMove(fromSnapshot bool) {
	m.attempt.planned = true
	m.stop(control.Stop{Grace: m.Grace, Abort: fromSnapshot})
}

// releaseEvicted lets go the nodes that have been told to, now that their instances have saved.
func (m *Machine) releaseEvicted() {
	if m.handOver() {
		return
	}
	for _, h := range m.liveHosts() {
		if h.evicted {
			m.lose(h, "it was stopped by SIGTERM", m.now, false)
		}
	}
}

// releaseLeaving ends the agents that were kept for their shards.
func (m *Machine) releaseLeaving() {
	leaving := m.change.leaving
	m.change.leaving = nil
	for _, h := range leaving {
		m.lose(m.hosts[h.Name], "it was removed", m.now, false)
	}
}
