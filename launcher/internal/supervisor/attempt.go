package supervisor

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

// attempt is one start of all instances.
type attempt struct {
	number    int
	hosts     []*host
	instances []*instance
	pending   int  // hosts on which something of it may be left
	closing   bool // none is, and the run's folder is being closed to it

	started, seen, exited int
	joined                bool // the roster is out
	joinedAt              time.Time
	joining, saving       barrier
	fences                []*barrier    // of MPI, that are open
	lastCost              time.Duration // of a snapshot
	uncopied              bool          // a shard has been, and the user has been told

	failures []failure.Failure
	settling time.Duration // for which only echoes have been heard
	probes   int           // that are unanswered
	late     []failure.Late
	aborted  bool
	planned  bool // it was stopped for a change of hosts

	pace      pace
	paceTicks int
}

// instance is what the launcher knows of one in an attempt.
type instance struct {
	plan.Instance
	host *host

	pid        int
	member     *InstanceSeen
	missedPing bool // it has not answered the last ping
	progress   control.InstanceProgress
	speed      speedometer
	notices    []control.Notice
	fenced     bool // it has been at one of MPI's
	slow       bool // and the user has been told

	reported   *control.Failure
	reportedAt time.Time
	exit       *control.Exited
}

// begin makes the next attempt, and asks for its store.
func (m *Machine) begin(number int) {
	a := &attempt{number: number}
	for _, place := range m.Plan.Hosts {
		a.hosts = append(a.hosts, m.hosts[place.Name])
	}
	for _, place := range m.Plan.Instances {
		a.instances = append(a.instances, &instance{Instance: place, host: a.hosts[place.HostIndex]})
	}
	m.phase, m.attempt = Starting, a
	if master := a.hosts[0]; master.lost == "" {
		if number == 0 && m.MasterAddr != "" && !isLoopback(m.MasterAddr) && isLoopback(master.Addr) {
			m.logf(Info, "the job is on one machine, so polaunch listens on %s and not on %s", master.Addr, m.MasterAddr)
		}
		open := control.OpenStore{Port: m.MasterPort, Instances: len(a.instances), Public: m.masterAddr() != master.Addr}
		m.do(Ask{master.Host.Name, a.number, open})
	}
}

// masterAddr is the user's, unless that would lead each host to itself, or to one that instance 0 has left.
// A job on one machine stays on loopback, since the store has no login.
func (m *Machine) masterAddr() string {
	own := m.attempt.hosts[0].Addr
	addr, _ := netip.ParseAddr(m.MasterAddr)
	moved := m.attempt.hosts[0].Host.Name != m.first[0].Name
	if m.MasterAddr == "" || moved || addr.IsUnspecified() || isLoopback(m.MasterAddr) || isLoopback(own) {
		return own
	}
	return m.MasterAddr
}

func isLoopback(name string) bool { return hosts.Host{Name: name}.Local() }

func (m *Machine) answered(e Answer) {
	_, store := e.Body.(control.OpenStore)
	switch {
	case e.Attempt != m.attempt.number:
	case !store:
		m.probed(e)
	case m.phase != Starting || fault.KindOf(e.Err) == fault.Peer: // a host that does not answer is soon lost
	case e.Err != nil:
		m.end(End{Err: fmt.Errorf("host %s: %w", e.Host, e.Err)})
	default:
		m.start(e.Reply.(control.OpenStore))
	}
}

func (m *Machine) start(store control.OpenStore) {
	a := m.attempt
	start := control.Start{Attempt: a.number, Plan: m.Plan, Kernels: m.kernels, MasterAddr: m.masterAddr(), Store: store}
	if start.Sources = m.snapshotSources(); start.Sources != nil {
		start.Snapshot = m.snapshot.SnapshotID
	}
	for _, h := range a.hosts {
		start.Hostnames = append(start.Hostnames, h.Hostname)
	}
	m.phase, a.pending = Running, len(a.hosts)
	m.logf(Debug, "job %s, attempt %d: %s", m.Job, a.number, m.Plan.Reason)
	m.do(OpenFiles{a.number})
	for i, h := range a.hosts {
		h.pending, h.gone, h.backup = true, false, m.backupOf(i)
		start.Host, start.BackupHost = i, h.backup.asBackup()
		m.do(Send{h.Host.Name, start})
	}
	for _, call := range m.change.waiting {
		m.reply(call, nil)
	}
	m.change.waiting = nil
	m.do(Publish{})
}

// loadTime is how long a built-in command gets, once its instances have joined, to find its input bad.
const loadTime = 3 * time.Second

// announce says, once, that the job has started.
func (m *Machine) announce() {
	a := m.attempt
	loaded := !m.Builtin || a.joined && (a.reached() > 0 || m.now.Sub(a.joinedAt) >= loadTime)
	if !m.announced && m.phase == Running && a.started == len(a.instances) && loaded {
		m.announced = true
		m.do(Started{})
	}
}

func (m *Machine) stop(stop control.Stop) {
	if m.phase == Running {
		m.phase = Stopping
	}
	for _, h := range m.attempt.hosts {
		if h.pending {
			m.do(Send{h.Host.Name, stop})
		}
	}
}

// conclude decides what follows an attempt of which nothing is left.
func (m *Machine) conclude() {
	a := m.attempt
	switch {
	case m.interruption != nil:
		m.phase = WaitingForHosts // which may have shards to take over
	case len(a.failures) == 0 && (!a.planned || a.finished()):
		m.end(End{})
	case a.planned || m.MinNodes > 0 && slices.ContainsFunc(a.hosts, func(h *host) bool { return h.lost != "" && !h.Local }):
		m.replaceHosts() // which uses up no restart
	default:
		var decision failure.Decision
		if decision, m.policy = m.policy.Decide(a.cause(), a.reached()); decision.Restart {
			m.replaceHosts()
		} else {
			m.giveUp(decision.Reason)
		}
	}
}

func (m *Machine) giveUp(reason string) {
	a := m.attempt
	if a.planned {
		m.end(End{Outcome: control.Outcome{Code: 1, Report: reason}})
		return
	}
	cause := a.cause()
	if cause.Detail != "" {
		m.do(Log{Warning, cause.Detail})
	}
	if reason != "" {
		m.logf(Warning, "giving up: %s", reason)
	}
	if cause.Code == 0 {
		m.do(Log{Warning, cause.Headline()})
		m.end(End{})
		return
	}
	m.end(End{Outcome: control.Outcome{Code: cause.Code, Report: failure.Report(cause, a.victims(cause), len(a.hosts))}})
}

// finished reports whether all instances succeeded before they were asked to stop.
func (a *attempt) finished() bool {
	return !slices.ContainsFunc(a.instances, func(in *instance) bool { return in.exit == nil || in.exit.Code != 0 || in.exit.Asked })
}

func (a *attempt) reached() (step int64) {
	for _, in := range a.instances {
		step = max(step, in.progress.Step)
	}
	return step
}

func (a *attempt) instanceOf(rank int) *instance { return a.instances[rank/a.instances[0].Replicas] }

func indexes(instances []*instance) (list []int) {
	for _, in := range instances {
		list = append(list, in.Index)
	}
	return list
}

func named(instances []*instance) string { return plural.Numbered("instance", indexes(instances)) }
