package supervisor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/verdict"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

const (
	// settleTime is how long a first cause gets to show itself after its echo. A
	// Python process closes its sockets well before it has exited.
	settleTime = 3 * time.Second
	// briefGrace is for processes that have nothing to save: what a successful job
	// leaves running, and a built-in command whose collectives have failed.
	briefGrace = 2 * time.Second
	// probeTimeout bounds the wait for a late instance's stacks.
	probeTimeout = 5 * time.Second
)

func (s *supervisor) exited(in *instance, exit control.Exited, now time.Time) {
	a := s.attempt
	in.exit, in.vitals.Step = &exit, exit.Step
	a.exited++
	s.Log.Trace().Msgf("instance %d on %s has ended with code %d", in.Index, in.Host, exit.Code)
	if exit.Code != 0 {
		f, failed := verdict.OfExit(exit, in.reported, s.console.Tail(in.Index))
		f.Instance, f.Host, f.At = in.Index, in.Host, now.Add(-exit.Age)
		if in.reported != nil {
			f.At = in.reportedAt
		}
		if failed {
			s.fail(f)
		}
	}
	switch {
	case a.exited == len(a.instances):
		if !a.stopping {
			s.stop(control.Stop{Grace: min(s.Grace, briefGrace)})
		}
	case s.interruption != nil && exit.Code != 0 && in.reported == nil:
		s.abort()
	}
	s.checkAbsent(&a.meeting)
	s.checkAbsent(&a.saving)
}

// fail records a failure, and ends the attempt unless it is only an echo. After an
// interruption, one instance's farewell must not cut the others' last save short.
func (s *supervisor) fail(f verdict.Failure) {
	s.attempt.failures = append(s.attempt.failures, f)
	s.Log.Debug().Msg(f.Headline())
	if f.Kind != fault.Peer && (s.interruption == nil || f.What != "") {
		s.abort()
	}
}

// failJob records a failure that belongs to no one instance.
func (s *supervisor) failJob(err error) {
	kind := fault.KindOf(err)
	s.fail(verdict.Failure{Instance: verdict.NoInstance, At: time.Now(), Kind: kind, Message: err.Error(), Code: kind.ExitCode()})
}

// abort ends an attempt that has failed. If another will follow, joined instances
// are killed at once: they go on from a snapshot, not from what they could save now.
func (s *supervisor) abort() {
	a := s.attempt
	if a.aborted {
		return
	}
	a.aborted = true
	stop := control.Stop{Grace: s.Grace, Abort: true, JoinedGrace: s.Grace}
	if s.interruption == nil {
		if decision, _ := s.policy.Decide(verdict.RootCause(a.failures), a.reached()); decision.Restart {
			stop.JoinedGrace = 0
		} else if s.Program.Builtin {
			stop.JoinedGrace = min(s.Grace, briefGrace)
		}
	}
	s.stop(stop)
	a.meeting.dismiss()
	a.saving.dismiss()
}

func (s *supervisor) stop(stop control.Stop) {
	s.attempt.stopping = true
	for h := range s.attempt.pending {
		h.Control.Notify(stop)
	}
}

// watchSettling ends an attempt in which echoes have had no cause. Then those who
// failed were waiting, and those who are still there are what they waited for.
func (s *supervisor) watchSettling() {
	a := s.attempt
	if len(a.failures) == 0 || a.stopping || a.settling >= settleTime {
		return
	}
	if a.settling += s.Tick(); a.settling >= settleTime {
		s.diagnose(slices.DeleteFunc(slices.Clone(a.instances), func(in *instance) bool { return in.exit != nil }))
	}
}

// diagnose asks the late instances what they are doing, and then ends the attempt.
func (s *supervisor) diagnose(instances []*instance) {
	a := s.attempt
	late := make([]verdict.Late, len(instances))
	ctx, cancel := context.WithTimeout(s.ctx, probeTimeout)
	var wg sync.WaitGroup
	for i, in := range instances {
		late[i].Instance = in.Instance
		wg.Go(func() {
			probe := control.To{Instance: in.Index, Body: control.Probe{Stacks: true}}
			late[i].Activity, _ = wire.Ask[control.Activity](ctx, in.host.Control, probe)
		})
	}
	go func() {
		wg.Wait()
		cancel()
		late = slices.DeleteFunc(late, func(l verdict.Late) bool { return l.Stacks == "" })
		s.mailbox.post(func() {
			if a.late = late; s.attempt == a {
				s.abort()
			}
		})
	}()
}
