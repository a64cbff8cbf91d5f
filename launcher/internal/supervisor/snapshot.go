package supervisor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// snapshot is one of which every shard was held.
type snapshot struct {
	control.SnapshotID
	holders [][]*host // by instance
}

func (s *snapshot) liveHolders(instance int) []*host {
	return slices.DeleteFunc(slices.Clone(s.holders[instance]), func(h *host) bool { return h.lost != "" })
}

// backupOf returns the host that takes copies of the shards of the plan's i'th: the
// next in a ring, or for a lone host its first spare.
func (m *Machine) backupOf(i int) *host {
	switch p := m.Plan; {
	case len(p.Hosts) > 1:
		return m.hosts[p.Hosts[(i+1)%len(p.Hosts)].Name]
	case len(p.Spares) > 0:
		return m.hosts[p.Spares[0].Name]
	}
	return nil
}

func (h *host) asBackup() control.BackupHost {
	if h == nil {
		return control.BackupHost{}
	}
	return control.BackupHost{NATS: h.NATS}
}

// replaceBackup has a lone host stop waiting for a spare that is lost, and use the next.
func (m *Machine) replaceBackup(spare *host) {
	if !m.underWay() {
		return
	}
	if lone := m.attempt.instances[0].host; lone.backup == spare && lone.lost == "" {
		lone.backup = m.backupOf(0)
		m.do(Send{lone.Host.Name, lone.backup.asBackup()})
	}
}

// concludeSnapshot is a snapshot's commit point.
func (m *Machine) concludeSnapshot() {
	a := m.attempt
	if len(a.saving.calls) < len(a.instances) {
		return
	}
	first := a.saving.calls[0].Body.(control.Save)
	complete := &snapshot{SnapshotID: control.SnapshotID{Attempt: a.number, Step: first.Step}}
	var cost time.Duration
	for _, in := range a.instances {
		save := a.saving.calls[in.Index].Body.(control.Save)
		if save.Step != first.Step {
			m.failJob(fault.Errorf(fault.Permanent, "instance 0 saved a snapshot of step %d, but instance %d one of step %d", first.Step, in.Index, save.Step))
			return
		}
		holders := []*host{in.host}
		switch backup := in.host.backup; {
		case backup == nil:
		case save.CopiedTo == backup.asBackup():
			holders = append(holders, backup)
		case save.CopyError != "" && !a.uncopied:
			a.uncopied = true
			m.logf(Warning, "the snapshot of step %d would not outlive %s, which cannot copy it to %s: %s", save.Step, in.Host, backup.Host.Name, save.CopyError)
		}
		complete.holders, cost = append(complete.holders, holders), max(cost, save.Cost)
	}
	m.snapshot = complete
	m.releaseLeaving()
	for _, h := range m.liveHosts() {
		m.do(Send{h.Host.Name, control.Keep{Snapshot: complete.SnapshotID, Shards: len(a.instances)}})
	}

	// The first to finish has also waited for the last. Going by the previous
	// cost too keeps one hiccup, or a Ctrl-Z, from putting the next snapshot far off.
	cost += m.now.Sub(a.saving.opened)
	typical := cost / 2 // the first is the dearest
	if a.lastCost > 0 {
		typical = min(cost, 2*a.lastCost)
	}
	a.lastCost = cost
	next := first.Step + snapshotInterval(typical, first.Pace)
	m.logf(Debug, "the snapshot of step %d took %v; the next is due at step %d", first.Step, cost.Round(time.Microsecond), next)
	m.release(&a.saving, control.Save{Step: next}, nil)
}

// takeOverSnapshot finds the newest snapshot that any agent knows to be complete, and who holds its shards.
func (m *Machine) takeOverSnapshot() {
	live := m.liveHosts()
	newest := slices.MaxFunc(live, func(a, b *host) int {
		return cmp.Or(a.Held.Snapshot.Attempt-b.Held.Snapshot.Attempt, cmp.Compare(a.Held.Snapshot.Step, b.Held.Snapshot.Step))
	}).Held
	if newest.Kept == 0 {
		return
	}
	m.snapshot = &snapshot{newest.Snapshot, make([][]*host, newest.Kept)}
	for _, h := range live {
		for _, shard := range h.Held.Shards {
			if shard.SnapshotID == newest.Snapshot {
				m.snapshot.holders[shard.Instance] = append(m.snapshot.holders[shard.Instance], h)
			}
		}
	}
}

func (m *Machine) fromSnapshot() string {
	if m.snapshotSources() == nil {
		return ""
	}
	return fmt.Sprint(", from the snapshot of step ", m.snapshot.Step)
}

// snapshotSources says where each instance finds its shard. If one has gone with
// its holders, the snapshot is forgotten.
func (m *Machine) snapshotSources() (sources []string) {
	if m.snapshot == nil {
		return nil
	}
	if len(m.snapshot.holders) != len(m.Plan.Instances) {
		m.logf(Warning, "the snapshot of step %d has shards for %d instances, and so is of no use", m.snapshot.Step, len(m.snapshot.holders))
		m.snapshot = nil
		return nil
	}
	for i := range m.snapshot.holders {
		holders := m.snapshot.liveHolders(i)
		if len(holders) == 0 {
			m.logf(Warning, "the snapshot of step %d has gone with the agents that held it", m.snapshot.Step)
			m.snapshot = nil
			return nil
		}
		near := slices.Index(holders, m.hosts[m.Plan.Instances[i].Host])
		sources = append(sources, holders[max(near, 0)].NATS)
	}
	return sources
}

// Every run pays for its snapshots, and only a fault costs the work since the last one.
const (
	workPerCost      = 100 // so snapshots take 1% of the time
	leastWorkPerCost = 40  // or up to 2.5%, where they would be more than longInterval apart
	minInterval      = 250 * time.Millisecond
	longInterval     = 5 * time.Second
)

// snapshotInterval returns how many steps to let pass after a snapshot, given what
// one costs and how long a step takes. A pace of zero is unknown.
func snapshotInterval(cost, pace time.Duration) int64 {
	if pace <= 0 {
		return 1
	}
	work := max(minInterval, min(workPerCost*cost, longInterval), leastWorkPerCost*cost)
	return int64((work + pace - 1) / pace)
}
