package supervisor

import (
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/verdict"
)

// snapshot is one of which every shard was held.
type snapshot struct {
	control.SnapshotID
	holders [][]*host // by instance
}

// buddyOf returns the host that takes copies of the shards of the plan's i'th: the
// next in a ring, or for a lone host its first spare.
func (s *supervisor) buddyOf(i int) *host {
	switch p := s.Plan; {
	case len(p.Hosts) > 1:
		return s.hosts[p.Hosts[(i+1)%len(p.Hosts)].Name]
	case len(p.Spares) > 0:
		return s.hosts[p.Spares[0].Name]
	}
	return nil
}

func (h *host) asBuddy() control.Buddy {
	if h == nil {
		return control.Buddy{}
	}
	return control.Buddy{NATS: h.NATS}
}

// replaceBuddy has a lone host stop waiting for a spare that is lost, and use the next.
func (s *supervisor) replaceBuddy(spare *host) {
	if !s.running() {
		return
	}
	if lone := s.attempt.instances[0].host; lone.buddy == spare {
		lone.buddy = s.buddyOf(0)
		lone.Control.Notify(lone.buddy.asBuddy())
	}
}

// concludeSnapshot is a snapshot's commit point.
func (s *supervisor) concludeSnapshot() {
	a := s.attempt
	if len(a.saving.calls) < len(a.instances) {
		return
	}
	first := a.saving.calls[0].Body.(control.Save)
	complete := &snapshot{SnapshotID: control.SnapshotID{Attempt: a.number, Step: first.Step}}
	var cost time.Duration
	for _, in := range a.instances {
		save := a.saving.calls[in.Index].Body.(control.Save)
		if save.Step != first.Step {
			s.failJob(fault.Errorf(fault.Permanent, "instance 0 saved a snapshot of step %d, but instance %d one of step %d", first.Step, in.Index, save.Step))
			return
		}
		holders := []*host{in.host}
		switch buddy := in.host.buddy; {
		case buddy == nil:
		case save.CopiedTo == buddy.asBuddy():
			holders = append(holders, buddy)
		case save.CopyError != "" && !a.uncopied:
			a.uncopied = true
			s.Log.Warn().Msgf("the snapshot of step %d would not outlive %s, which cannot copy it to %s: %s", save.Step, in.Host, buddy.Host.Name, save.CopyError)
		}
		complete.holders, cost = append(complete.holders, holders), max(cost, save.Cost)
	}
	s.snapshot = complete
	for _, h := range s.hosts {
		h.Control.Notify(control.Keep{Snapshot: complete.SnapshotID})
	}

	// The first to finish has also waited for the last. Going by the previous
	// cost too keeps one hiccup, or a Ctrl-Z, from putting the next snapshot far off.
	cost += time.Since(a.saving.opened)
	typical := cost / 2 // the first is the dearest
	if a.lastCost > 0 {
		typical = min(cost, 2*a.lastCost)
	}
	a.lastCost = cost
	next := first.Step + verdict.SnapshotInterval(typical, first.Pace)
	s.Log.Debug().Msgf("the snapshot of step %d took %v; the next is due at step %d", first.Step, cost.Round(time.Microsecond), next)
	a.saving.answer(control.Save{Step: next})
}

// snapshotSources says where each instance finds its shard. If one has gone with
// its holders, the snapshot is forgotten.
func (s *supervisor) snapshotSources() (sources []string) {
	if s.snapshot == nil {
		return nil
	}
	for i, holders := range s.snapshot.holders {
		holders = slices.DeleteFunc(slices.Clone(holders), func(h *host) bool { return h.lost != "" })
		if len(holders) == 0 {
			s.Log.Warn().Msgf("the snapshot of step %d has gone with the agents that held it", s.snapshot.Step)
			s.snapshot = nil
			return nil
		}
		near := slices.Index(holders, s.hosts[s.Plan.Instances[i].Host])
		sources = append(sources, holders[max(near, 0)].NATS)
	}
	return sources
}
