package supervisor

import (
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/fleet"
	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/verdict"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

var errAttemptOver = fault.Errorf(fault.Peer, "the attempt is over")

// receive runs on a link's goroutine.
func (s *supervisor) receive(agent *fleet.Agent, m wire.Message) {
	switch body := m.Body.(type) {
	case control.Output:
		for _, chunk := range body.Chunks {
			s.console.Write(chunk)
		}
		m.Reply(nil, nil)
		return
	case control.Pulse:
		m.Reply(nil, nil)
	case control.From:
		if request, ok := body.Body.(folder.Request); ok {
			go s.serveFile(m, body.Attempt, request)
			return
		}
	}
	now := time.Now()
	s.mailbox.post(func() {
		if h := s.hosts[agent.Host.Name]; h != nil && h.Agent == agent && h.lost == "" {
			h.silent = 0
			s.fromHost(h, m, now)
		}
	})
}

func (s *supervisor) fromHost(h *host, m wire.Message, now time.Time) {
	a := s.attempt
	current := func(number int) bool { return a != nil && a.number == number && a.pending[h] }
	switch body := m.Body.(type) {
	case control.Signal:
		s.interrupt(128+int(body.Signal), "stopped by "+verdict.SignalName(body.Signal)+" to the agent on "+h.Host.Name)
	case control.Pulse:
		if current(body.Attempt) {
			s.watchInstances(body.Instances, now)
		}
	case control.Stopped:
		if current(body.Attempt) {
			s.stopped(h, body.Stuck)
		}
	case control.From:
		if !current(body.Attempt) {
			m.Reply(nil, errAttemptOver)
			return
		}
		m.Body = body.Body
		s.fromInstance(a.instances[body.Instance], m, now)
	default:
		m.Refuse()
	}
}

func (s *supervisor) fromInstance(in *instance, m wire.Message, now time.Time) {
	switch body := m.Body.(type) {
	case control.Started:
		in.pid = body.PID
		s.Log.Trace().Msgf("instance %d on %s has pid %d", in.Index, in.Host, in.pid)
		if s.attempt.started++; s.attempt.started == len(s.attempt.instances) {
			s.publish()
		}
	case control.Failure:
		if in.reported == nil {
			in.reported, in.reportedAt = &body, now
		}
	case control.Exited:
		s.exited(in, body, now)
	case control.Meet:
		s.arrive(&s.attempt.meeting, in, m)
	case control.Save:
		s.arrive(&s.attempt.saving, in, m)
	default:
		m.Refuse()
	}
}

// overhear runs under gossip's lock.
func (s *supervisor) overhear(e gossip.Event) {
	s.mailbox.post(func() {
		if e.Card == nil {
			s.suspects[e.Name] = !e.Alive
		} else if a := s.attempt; a != nil && e.Card.Attempt == a.number {
			if in := a.instances[e.Card.Instance]; in.guest.Card == nil {
				in.guest = e
				a.cards++
				s.concludeMeeting()
			}
		}
	})
}
