package supervisor

import (
	"maps"
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// barrierNotice is how long instances wait for each other before the user is told.
const barrierNotice = 30 * time.Second

// A barrier holds one call from each instance, all answered when the last has come.
type barrier struct {
	calls  map[int]Message
	opened time.Time
	waited time.Duration // in ticks
	// members is set for a fence of MPI, which need not be among all.
	members []*instance
}

func (a *attempt) barriers() []*barrier {
	return append([]*barrier{&a.joining, &a.saving}, a.fences...)
}

func (m *Machine) release(b *barrier, body any, err error) {
	for _, index := range slices.Sorted(maps.Keys(b.calls)) {
		m.do(Reply{b.calls[index].Call, body, err})
	}
	*b = barrier{}
	m.attempt.fences = slices.DeleteFunc(m.attempt.fences, func(f *barrier) bool { return f == b })
}

// purpose says what the instances at a barrier are waiting to do.
func (a *attempt) purpose(b *barrier) string {
	switch {
	case b.members != nil && a.inMPIInit(b):
		return "call MPI_Init"
	case b.members != nil:
		return "reach MPI's fence"
	case b == &a.saving:
		return "save a snapshot"
	case a.joined:
		return "compare fingerprints"
	}
	return "join"
}

func (a *attempt) absent(b *barrier) []*instance {
	members := b.members
	if members == nil {
		members = a.instances
	}
	return slices.DeleteFunc(slices.Clone(members), func(in *instance) bool {
		_, came := b.calls[in.Index]
		return came && (in.member != nil || b.members != nil)
	})
}

func (m *Machine) arrive(b *barrier, in *instance, call Message) {
	if m.attempt.aborted {
		m.do(Reply{Call: call.Call, Err: errAttemptOver})
		return
	}
	if b.calls == nil {
		b.calls, b.opened = map[int]Message{}, m.now
	}
	b.calls[in.Index] = call
	m.concludeJoining()
	m.concludeSnapshot()
	m.concludeFence(b)
	m.checkAbsent(b)
}

// concludeJoining checks the fingerprints once all have come. The first time, it also
// needs each instance's metadata from the gossip, of which it makes the roster.
func (m *Machine) concludeJoining() {
	a := m.attempt
	if len(a.joining.calls) < len(a.instances) || a.seen < len(a.instances) {
		return
	}
	differs := func(in *instance) bool { return in.member.Digest != a.instances[0].member.Digest }
	if a.joined || slices.ContainsFunc(a.instances, differs) {
		prints := make([][]control.Fingerprint, len(a.instances))
		for i, call := range a.joining.calls {
			prints[i] = call.Body.(control.Barrier).Fingerprints
		}
		if err := disagreement(m.Plan, prints); err != nil {
			m.failJob(err)
			return
		}
	}
	var roster control.Roster
	if !a.joined {
		for _, in := range a.instances {
			roster.Members = append(roster.Members, control.Member{Host: in.Host, Replicas: in.member.Replicas, NATS: in.host.NATS, TCP: in.member.TCP})
		}
		for _, in := range a.instances {
			if in.LocalIndex > 0 { // a host gets the roster once
				m.do(Reply{Call: a.joining.calls[in.Index].Call, Body: control.Roster{Elsewhere: true}})
				delete(a.joining.calls, in.Index)
			}
		}
		a.joined, a.joinedAt = true, m.now
		m.logf(Debug, "%d instances have joined, with the %v kernels", len(a.instances), m.kernels)
	}
	m.release(&a.joining, roster, nil)
}

// checkAbsent ends a barrier that can never be complete.
func (m *Machine) checkAbsent(b *barrier) {
	a := m.attempt
	if b.calls == nil || a.exited == 0 {
		return
	}
	gone := slices.DeleteFunc(a.absent(b), func(in *instance) bool { return in.exit == nil })
	switch {
	case len(gone) == 0:
	case m.saving() || len(a.failures) > 0:
		m.release(b, nil, errAttemptOver)
	case b.members != nil && !gone[0].fenced:
		m.failJob(fault.Errorf(fault.Permanent, "%s exited without calling MPI_Init, in which the others wait; "+
			"if they are not meant to share an MPI world, add --mpi none", named(gone)))
	default:
		m.failJob(fault.Errorf(fault.Permanent, "%s exited while the others were waiting to %s", named(gone), a.purpose(b)))
	}
}

func (m *Machine) watchBarriers() {
	a := m.attempt
	for _, b := range a.barriers() {
		if b.calls == nil || b.members != nil && !a.inMPIInit(b) { // a rank may work for long after the others have reached MPI_Finalize
			continue
		}
		b.waited += m.Tick()
		passes := func(limit time.Duration) bool { return b.waited-m.Tick() < limit && limit <= b.waited }
		if passes(m.CollectiveTimeout) {
			m.failJob(fault.Errorf(fault.Peer, "the others have waited %v for %s to %s", m.CollectiveTimeout, named(a.absent(b)), a.purpose(b)))
			m.diagnose(a.absent(b))
		} else if passes(barrierNotice) {
			m.logf(Warning, "still waiting for %s to %s", named(a.absent(b)), a.purpose(b))
		}
	}
}
