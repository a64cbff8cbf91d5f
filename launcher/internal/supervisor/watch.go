package supervisor

import (
	"fmt"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/verdict"
)

// paceWindow is the number of ticks over which replicas' speeds are compared.
const paceWindow = 20

func (s *supervisor) watchHosts() {
	for _, h := range s.hosts {
		if h.lost != "" {
			continue
		}
		h.silent += s.Tick()
		if h.silent > s.HangTimeout/2 && h.Busy() {
			h.silent = 0
		}
		if verdict.Lost(h.silent, s.HangTimeout, s.suspects[gossip.AgentName(h.NATS)]) {
			why := fmt.Sprintf("it has not answered for %v", h.silent)
			s.lose(h, why, time.Now().Add(-h.silent), h.Local())
		}
	}
}

func (s *supervisor) watchInstances(all []control.Vitals, now time.Time) {
	a := s.attempt
	for _, v := range all {
		in := a.instances[v.Instance]
		if in.exit != nil {
			continue
		}
		in.vitals = v
		in.speed.observe(v.Samples, now)
		if v.Joined && v.Silent >= s.HangTimeout/2 {
			go func(guest gossip.Event) {
				mute := !s.fleet.Answers(guest)
				s.mailbox.post(func() { in.mute = mute })
			}(in.guest)
		}
		// A program that does not join may be under a debugger, or stop itself on purpose.
		watched := v.Joined || s.WatchSuspended || s.Program.Builtin || a.cards > 0
		if !watched || a.stopping || !verdict.Lost(v.Silent, s.HangTimeout, v.Suspended || in.mute) {
			continue
		}
		what := "has not answered"
		if v.Suspended {
			what = "has been stopped by a signal"
		}
		s.fail(verdict.Failure{
			Instance: in.Index, Host: in.Host, At: now.Add(-v.Silent), Kind: fault.Recoverable, External: true,
			Code: 1, Step: v.Step, What: fmt.Sprintf("is frozen (it %s for %v)", what, v.Silent),
		})
	}
}

func (s *supervisor) watchPace() {
	a := s.attempt
	if a.paceTicks++; a.paceTicks%paceWindow != 0 || a.stopping {
		return
	}
	var ranks []control.Rank
	for _, in := range a.instances {
		ranks = append(ranks, in.vitals.Ranks...)
	}
	for _, slow := range a.pace.Observe(ranks, paceWindow*s.Tick()) {
		if in := a.instanceOf(slow.Rank); !in.slow {
			in.slow = true
			s.Log.Warn().Msgf("replica %d (instance %d on %s) is steadily slower than the rest: it works %.0f%% of the time, and they only %.0f%%",
				slow.Rank, in.Index, in.Host, 100*slow.Share, 100*slow.Median)
		}
	}
}

func (a *attempt) instanceOf(rank int) *instance {
	return a.instances[rank/a.instances[0].Replicas]
}
