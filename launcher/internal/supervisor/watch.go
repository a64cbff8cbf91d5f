package supervisor

import (
	"fmt"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
)

// paceWindow is the number of ticks over which replicas' speeds are compared.
const paceWindow = 20

func (m *Machine) watchHosts() {
	for _, h := range m.liveHosts() {
		if start := m.change.starting; start != nil && start.Rebind {
			return
		}
		h.silent += m.Tick()
		if lost(h.silent, m.HangTimeout, h.suspected) {
			m.lose(h, fmt.Sprintf("it has not answered for %v", h.silent), m.now.Add(-h.silent), h.Local)
		} else if h.Local && h.silent > m.HangTimeout/2 {
			m.do(CheckBusy{h.Host.Name})
		}
	}
}

func (m *Machine) watchInstances(all []control.InstanceProgress) {
	a := m.attempt
	for _, v := range all {
		in := a.instances[v.Instance]
		if in.exit != nil {
			continue
		}
		in.progress = v
		in.speed.observe(v.Samples, m.now)
		if in.member != nil && v.Joined && v.Silent >= m.HangTimeout/2 {
			m.do(Ping{a.number, in.Index, in.member.Addr})
		}
		// A program that does not join may be under a debugger, or stop itself on purpose.
		watched := v.Joined || m.WatchSuspended || m.Builtin || a.seen > 0
		if !watched || m.phase == Stopping || !lost(v.Silent, m.HangTimeout, v.Suspended || in.missedPing) {
			continue
		}
		what := "has not answered"
		if v.Suspended {
			what = "has been stopped by a signal"
		}
		m.fail(failure.Failure{
			Instance: in.Index, Host: in.Host, Hostname: in.host.Hostname, At: m.now.Add(-v.Silent), Kind: fault.Recoverable, External: true,
			Code: 1, Step: v.Step, What: fmt.Sprintf("is frozen (it %s for %v)", what, v.Silent),
		})
	}
}

func (m *Machine) watchPace() {
	a := m.attempt
	if a.paceTicks++; a.paceTicks%paceWindow != 0 || m.phase == Stopping {
		return
	}
	ranks := map[string][]control.Rank{}
	for _, in := range a.instances {
		ranks[in.Host] = append(ranks[in.Host], in.progress.Ranks...)
	}
	for _, slow := range a.pace.observe(ranks, paceWindow*m.Tick()) {
		if in := a.instanceOf(slow.Rank); !in.slow {
			in.slow = true
			m.logf(Warning, "replica %d (instance %d on %s) is steadily slower than the rest: it works %.0f%% of the time, and they only %.0f%%",
				slow.Rank, in.Index, in.Host, 100*slow.Share, 100*slow.Median)
		}
	}
}

// lost decides whether a host or an instance is given up. Silent is how long its
// own link has said nothing while the listener was awake. A second witness, which
// is gossip or the kernel, makes the timeout enough; with none it takes twice that.
func lost(silent, timeout time.Duration, witnessed bool) bool {
	return silent >= timeout && witnessed || silent >= 2*timeout
}
