package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/launch/plan"
	"github.com/polaunch/polaunch/launcher/internal/console"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/verdict"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// attempt is one start of all instances.
type attempt struct {
	number    int
	plan      plan.Plan
	instances []*instance
	pending   map[*host]bool // hosts on which something of it may be left

	started, cards, exited int
	met                    bool // the roster is out
	meeting, saving        meeting
	lastCost               time.Duration // of a snapshot
	uncopied               bool          // a shard has been, and the user has been told

	failures          []verdict.Failure
	settling          time.Duration // for which only echoes have been heard
	late              []verdict.Late
	stopping, aborted bool

	pace      verdict.Pace
	paceTicks int
}

// instance is what the launcher knows of one in an attempt.
type instance struct {
	plan.Instance
	host *host

	pid    int
	guest  gossip.Event
	mute   bool // it has not answered the last ping
	vitals control.Vitals
	speed  speedometer
	slow   bool // and the user has been told

	reported   *control.Failure
	reportedAt time.Time
	exit       *control.Exited
}

// runAttempt returns when nothing of the attempt is left. Its error is one that
// prevented the start.
func (s *supervisor) runAttempt(number int) error {
	a := &attempt{number: number, plan: s.Plan, pending: map[*host]bool{}}
	for _, place := range a.plan.Instances {
		a.instances = append(a.instances, &instance{Instance: place, host: s.hosts[place.Host]})
	}
	start, err := s.prepare(a)
	if err != nil || s.interruption != nil {
		return err
	}
	s.attempt = a
	for _, place := range a.plan.Hosts {
		if h := s.hosts[place.Name]; h.lost != "" {
			a.failures = append(a.failures, h.failure())
		}
	}
	if len(a.failures) > 0 {
		return nil
	}

	s.Log.Debug().Msgf("job %s, attempt %d: %s", s.Job, number, a.plan.Reason)
	for i, place := range a.plan.Hosts {
		h := s.hosts[place.Name]
		h.buddy = s.buddyOf(i)
		start.Host, start.Buddy = i, h.buddy.asBuddy()
		a.pending[h] = true
		h.Control.Notify(start)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s.feedInput(ctx, a.instances[0].host.Control)
	s.publish()
	s.until(a.over)
	s.fenceFiles()
	s.unlessOverdue(s.console.End)
	return nil
}

func (s *supervisor) prepare(a *attempt) (control.Start, error) {
	master := a.instances[0].host
	start := control.Start{
		Attempt: a.number, Plan: a.plan, Kernels: s.kernels, Window: s.console.Window(),
		MasterAddr: cmp.Or(s.MasterAddr, master.Addr.String()),
	}
	// A host that does not answer is soon lost, which ends the call.
	err := s.await(func() error {
		free, err := wire.Ask[control.FreePort](s.ctx, master.Control, control.FreePort{Port: s.MasterPort})
		start.MasterPort = free.Port
		return err
	})
	if fault.KindOf(err) == fault.Peer {
		s.until(func() bool { return master.lost != "" })
	} else if err != nil {
		return start, fmt.Errorf("host %s: %w", master.Host.Name, err)
	}
	if start.Sources = s.snapshotSources(); start.Sources != nil {
		start.Snapshot = s.snapshot.SnapshotID
	}
	s.files.Admit(a.number)
	return start, fault.Mark(fault.Input, s.console.Begin(a.number, a.plan))
}

func (a *attempt) over() bool { return len(a.pending) == 0 }

func (a *attempt) reached() (step int64) {
	for _, in := range a.instances {
		step = max(step, in.vitals.Step)
	}
	return step
}

// cause is the root cause, with last lines that are complete once the attempt is over.
func (a *attempt) cause(c *console.Console) verdict.Failure {
	cause := verdict.RootCause(a.failures)
	if cause.Instance != verdict.NoInstance && cause.Message == "" {
		cause.Tail = c.Tail(cause.Instance)
	}
	if cause.Kind == fault.Peer {
		return verdict.Hang(cause, a.late)
	}
	return cause
}

func (a *attempt) victims(cause verdict.Failure) (indexes []int) {
	for _, in := range a.instances {
		late := slices.ContainsFunc(a.late, func(l verdict.Late) bool { return l.Index == in.Index })
		if in.Index != cause.Instance && !late && (in.exit == nil || in.exit.Code != 0 || in.exit.Asked) {
			indexes = append(indexes, in.Index)
		}
	}
	return indexes
}
