package supervisor

import (
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/verdict"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// meetingNotice is how long instances wait for each other before the user is told.
const meetingNotice = 30 * time.Second

// A meeting holds one call from each instance, all answered when the last has come.
type meeting struct {
	calls  map[int]wire.Message
	opened time.Time
	waited time.Duration // in ticks
}

func (m *meeting) dismiss() {
	for _, call := range m.calls {
		call.Reply(nil, errAttemptOver)
	}
	*m = meeting{}
}

func (m *meeting) answer(body any) {
	for _, call := range m.calls {
		call.Reply(body, nil)
	}
	*m = meeting{}
}

// purpose says what the instances in a meeting are waiting to do.
func (a *attempt) purpose(m *meeting) string {
	switch {
	case m == &a.saving:
		return "save a snapshot"
	case a.met:
		return "compare fingerprints"
	}
	return "join"
}

func (a *attempt) absent(m *meeting) []*instance {
	return slices.DeleteFunc(slices.Clone(a.instances), func(in *instance) bool {
		_, came := m.calls[in.Index]
		return came && in.guest.Card != nil
	})
}

func indexes(instances []*instance) (list []int) {
	for _, in := range instances {
		list = append(list, in.Index)
	}
	return list
}

func (s *supervisor) arrive(m *meeting, in *instance, call wire.Message) {
	if s.attempt.aborted {
		call.Reply(nil, errAttemptOver)
		return
	}
	if m.calls == nil {
		*m = meeting{calls: map[int]wire.Message{}, opened: time.Now()}
	}
	m.calls[in.Index] = call
	s.concludeMeeting()
	s.concludeSnapshot()
	s.checkAbsent(m)
}

// concludeMeeting checks the fingerprints once all have come. The first time, it
// also needs each instance's card from the gossip, of which it makes the roster.
func (s *supervisor) concludeMeeting() {
	a := s.attempt
	if len(a.meeting.calls) < len(a.instances) || a.cards < len(a.instances) {
		return
	}
	differ := func(in *instance) bool { return in.guest.Card.Digest != a.instances[0].guest.Card.Digest }
	if a.met || slices.ContainsFunc(a.instances, differ) {
		prints := make([][]control.Fingerprint, len(a.instances))
		for i, call := range a.meeting.calls {
			prints[i] = call.Body.(control.Meet).Fingerprints
		}
		if err := verdict.Disagreement(a.plan, prints); err != nil {
			s.failJob(err)
			return
		}
	}
	var roster control.Roster
	if !a.met {
		for _, in := range a.instances {
			roster.Members = append(roster.Members, control.Member{Host: in.Host, Replicas: in.guest.Card.Replicas, NATS: in.host.NATS, TCP: in.guest.Card.TCP})
		}
		a.met = true
		s.Log.Debug().Msgf("%d instances have joined, with the %v kernels", len(a.instances), s.kernels)
	}
	a.meeting.answer(roster)
}

// checkAbsent ends a meeting that can never be complete.
func (s *supervisor) checkAbsent(m *meeting) {
	a := s.attempt
	if m.calls == nil || a.exited == 0 {
		return
	}
	gone := slices.DeleteFunc(a.absent(m), func(in *instance) bool { return in.exit == nil })
	switch {
	case len(gone) == 0:
	case s.interruption != nil || len(a.failures) > 0:
		m.dismiss()
	default:
		s.failJob(fault.Errorf(fault.Permanent, "%s exited while the others were waiting to %s", verdict.Instances(indexes(gone)), a.purpose(m)))
	}
}

func (s *supervisor) watchMeetings() {
	a := s.attempt
	for _, m := range []*meeting{&a.meeting, &a.saving} {
		if m.calls == nil {
			continue
		}
		before := m.waited
		m.waited += s.Tick()
		passes := func(limit time.Duration) bool { return before < limit && limit <= m.waited }
		who := verdict.Instances(indexes(a.absent(m)))
		if passes(s.CollectiveTimeout) {
			s.failJob(fault.Errorf(fault.Peer, "the others have waited %v for %s to %s", s.CollectiveTimeout, who, a.purpose(m)))
			s.diagnose(a.absent(m))
		} else if passes(meetingNotice) {
			s.Log.Warn().Msgf("still waiting for %s to %s", who, a.purpose(m))
		}
	}
}
