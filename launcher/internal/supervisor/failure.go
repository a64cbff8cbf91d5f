package supervisor

import (
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
)

const (
	// A first cause gets settleTime to show itself after its echo. A Python process closes its
	// sockets long before it has exited. A program that reports to us gets settleTimeJoined.
	settleTime, settleTimeJoined = 10 * time.Second, 3 * time.Second
	// briefGrace is for processes that have nothing to save: what a successful job
	// leaves running, and a built-in command whose collectives have failed.
	briefGrace = 2 * time.Second
	// probeTimeout bounds the wait for a late instance's stacks.
	probeTimeout = 5 * time.Second
)

func (m *Machine) exited(in *instance, exit control.Exited) {
	a := m.attempt
	in.exit, in.progress.Step = &exit, exit.Step
	a.exited++
	m.logf(Trace, "instance %d on %s has ended with code %d", in.Index, in.Host, exit.Code)
	if f, failed := failure.OfExit(exit, in.reported); failed {
		f.Instance, f.Host, f.Hostname, f.At = in.Index, in.Host, in.host.Hostname, m.now.Add(-exit.Age)
		if in.reported != nil {
			f.At = in.reportedAt
		}
		m.fail(f)
	}
	switch {
	case a.exited == len(a.instances):
		if m.phase == Running {
			m.stop(control.Stop{Grace: min(m.Grace, briefGrace)})
		}
	case m.saving() && exit.Code != 0 && in.reported == nil:
		m.abort()
	}
	for _, b := range a.barriers() {
		m.checkAbsent(b)
	}
}

// saving reports whether the instances have been asked to save and exit.
func (m *Machine) saving() bool { return m.interruption != nil || m.attempt.planned }

// fail records a failure, and ends the attempt unless it is only an echo. After an
// interruption, one instance's last words must not cut the others' last save short.
func (m *Machine) fail(f failure.Failure) {
	m.attempt.failures = append(m.attempt.failures, f)
	m.do(Log{Debug, f.Headline()})
	if f.Kind != fault.Peer && (!m.saving() || f.What != "") {
		m.abort()
	}
}

// failJob records a failure that belongs to no one instance.
func (m *Machine) failJob(err error) {
	kind := fault.KindOf(err)
	m.fail(failure.Failure{Instance: failure.NoInstance, At: m.now, Kind: kind, Message: err.Error(), Code: kind.ExitCode()})
}

// abort ends an attempt that has failed. If another will follow, joined instances
// are killed at once: they go on from a snapshot, not from what they could save now.
func (m *Machine) abort() {
	a := m.attempt
	if a.aborted {
		return
	}
	a.aborted = true
	stop := control.Stop{Grace: m.Grace, Abort: true, JoinedGrace: m.Grace}
	if !m.saving() {
		if decision, _ := m.policy.Decide(a.cause(), a.reached()); decision.Restart {
			stop.JoinedGrace = 0
		} else if m.Builtin {
			stop.JoinedGrace = min(m.Grace, briefGrace)
		}
	}
	m.stop(stop)
	for _, b := range a.barriers() {
		m.release(b, nil, errAttemptOver)
	}
}

// watchSettling ends an attempt in which echoes have had no cause. Then those who
// failed were waiting, and those who are still there are what they waited for.
func (m *Machine) watchSettling() {
	a, limit := m.attempt, settleTimeJoined
	if len(a.failures) == 0 || m.phase != Running {
		return
	}
	if a.failures[0].Message == "" {
		limit = settleTime
	}
	switch a.settling += m.Tick(); {
	case a.settling >= limit+probeTimeout:
		m.abort()
	case a.settling >= limit:
		m.diagnose(slices.DeleteFunc(slices.Clone(a.instances), func(in *instance) bool { return in.exit != nil }))
	}
}

// diagnose asks the late instances what they are doing. The last answer ends the attempt.
func (m *Machine) diagnose(late []*instance) {
	a := m.attempt
	if a.probes > 0 {
		return
	}
	for _, in := range late {
		if in.host.lost == "" {
			a.probes++
			m.do(Ask{in.Host, a.number, control.To{Instance: in.Index, Body: control.Probe{Stacks: true}}})
		}
	}
}

func (m *Machine) probed(e Answer) {
	a := m.attempt
	if !m.underWay() {
		return
	}
	if activity, _ := e.Reply.(control.Activity); activity.Stacks != "" {
		a.late = append(a.late, failure.Late{Instance: a.instances[e.Body.(control.To).Instance].Instance, Activity: activity})
	}
	if a.probes--; a.probes == 0 {
		m.abort()
	}
}

// cause is the root cause of an attempt that has failures.
func (a *attempt) cause() failure.Failure {
	cause := failure.RootCause(a.failures)
	if cause.Kind != fault.Peer {
		return cause
	}
	slices.SortFunc(a.late, func(a, b failure.Late) int { return a.Index - b.Index })
	return failure.Hang(cause, a.late)
}

func (a *attempt) victims(cause failure.Failure) (indexes []int) {
	for _, in := range a.instances {
		late := slices.ContainsFunc(a.late, func(l failure.Late) bool { return l.Index == in.Index })
		if in.Index != cause.Instance && !late && (in.exit == nil || in.exit.Code != 0 || in.exit.Asked) {
			indexes = append(indexes, in.Index)
		}
	}
	return indexes
}
