package supervisor

import "slices"

// going reports whether a host's agent ends as soon as the machine lets it.
func (m *Machine) going(h *host) bool { return h.evicted || h.Local && m.interruption != nil }

// handOver saves the shards that only going hosts hold, and reports whether those must wait for that.
// The copies are spread over all that stay, since many neighbours may go at once.
func (m *Machine) handOver() bool {
	staying := slices.DeleteFunc(m.liveHosts(), m.going)
	if m.snapshot == nil || len(staying) == 0 {
		return false
	}
	var copies []ShardCopy
	for i := range m.snapshot.holders {
		holders := m.snapshot.liveHolders(i)
		if len(holders) == 0 {
			return false
		}
		if !slices.ContainsFunc(holders, func(h *host) bool { return !m.going(h) }) {
			to := staying[len(copies)%len(staying)]
			copies = append(copies, ShardCopy{Instance: i, From: holders[0].NATS, To: to.NATS, holder: to})
		}
	}
	if copies == nil {
		return false
	}
	if m.phase = WaitingForHosts; !m.change.busy() {
		m.change.copying = copies
		m.do(CopyShards{m.snapshot.SnapshotID, copies})
	}
	return true
}

func (m *Machine) shardsCopied(e ShardsCopied) {
	copies := m.change.copying
	if m.change.copying = nil; e.Err != nil {
		m.logf(Warning, "the snapshot of step %d cannot be handed over to the nodes that stay: %v", m.snapshot.Step, e.Err)
		m.snapshot = nil
		return
	}
	for _, c := range copies {
		m.snapshot.holders[c.Instance] = append(m.snapshot.holders[c.Instance], c.holder)
	}
}
