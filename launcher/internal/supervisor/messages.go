package supervisor

import (
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

var errAttemptOver = fault.Errorf(fault.Peer, "the attempt is over")

func (m *Machine) fromHost(e Message) {
	if signal, ok := e.Body.(control.Signal); ok {
		m.interrupt(e.Host, Interrupted{Signal: signal.Signal})
	}
	h := m.hosts[e.Host]
	if h == nil || h.lost != "" {
		return
	}
	h.silent = 0
	current := func(attempt int) bool { return m.isCurrent(attempt) && h.pending }
	switch body := e.Body.(type) {
	case control.Heartbeat:
		if current(body.Attempt) {
			m.watchInstances(body.Instances)
			m.noteGone(h, body.Gone)
		}
	case control.Stopped:
		if current(body.Attempt) {
			m.stopped(h, body.Stuck)
		}
	case control.From:
		if e.Body = body.Body; current(body.Attempt) {
			m.fromInstance(m.attempt.instances[body.Instance], e)
		} else {
			m.do(Reply{Call: e.Call, Err: errAttemptOver})
		}
	}
}

func (m *Machine) fromInstance(in *instance, e Message) {
	switch a := m.attempt; body := e.Body.(type) {
	case control.Started:
		in.pid = body.PID
		m.logf(Trace, "instance %d on %s has pid %d", in.Index, in.Host, in.pid)
		if a.started++; a.started == len(a.instances) {
			m.do(Publish{})
			m.announce()
		}
	case control.Failure:
		if in.reported == nil {
			in.reported, in.reportedAt = &body, m.now
		}
	case control.Exited:
		m.exited(in, body)
	case control.Barrier:
		m.arrive(&a.joining, in, e)
	case control.Fence:
		in.fenced = true
		m.arrive(a.fenceFor(in, body.Members), in, e)
	case control.Notice:
		if !slices.Contains(in.notices, body) {
			in.notices = append(in.notices, body)
			m.logf(Info, "instance %d on %s %s", in.Index, in.Host, body.Text)
		}
	case control.Save:
		m.arrive(&a.saving, in, e)
	}
}

func (m *Machine) instanceSeen(e InstanceSeen) {
	if a := m.attempt; m.isCurrent(e.Attempt) && a.instances[e.Instance].member == nil {
		a.instances[e.Instance].member = &e
		a.seen++
		m.concludeJoining()
	}
}
