package supervisor

import (
	"slices"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
)

const (
	// overtime is how long after SIGKILL an interrupted job still waits for its hosts
	// and for the reader of its output.
	overtime = 3 * time.Second
	// repeatTime is how soon a second SIGINT is no second Ctrl-C: timeout(1) signals
	// its child and then its group.
	repeatTime = 200 * time.Millisecond
)

// interruption is the end of a job for a reason outside it.
type interruption struct {
	control.Outcome
	host string // whose agent got the signal, if not the launcher
	at   time.Time
	left time.Duration // until the launcher stops waiting
	// leaving says that only this node is ending, and the others may go on under another leader.
	leaving bool
}

// interrupt lets the instances save and exit. Their collectives go on working.
func (m *Machine) interrupt(host string, e Interrupted) {
	evicted := m.Rejoin && e.Signal == syscall.SIGTERM && !e.Final
	if h := m.hosts[host]; evicted && h != nil && !h.Local {
		h.evicted = true
		return
	}
	if first := m.interruption; first != nil {
		first.leaving = first.leaving && evicted
		if e.Signal == syscall.SIGINT && host == first.host && m.now.Sub(first.at) > repeatTime {
			first.left = min(first.left, overtime)
			m.stop(control.Stop{})
		}
		return
	}
	if e.Signal != 0 {
		e.Outcome = failure.StoppedBy(e.Signal)
	}
	if host != "" {
		e.Outcome.Report += " to the agent on " + host
	}
	m.interruption = &interruption{e.Outcome, host, m.now, m.Grace + overtime, evicted}
	if m.underWay() {
		if e.Signal == syscall.SIGINT {
			m.logf(Info, "stopping; the instances have %v, or until another Ctrl-C", m.Grace.Round(time.Millisecond))
		}
		m.stop(control.Stop{Signal: e.Signal, Grace: m.Grace})
	}
}

// noteGone stops waiting out the grace time once all that is left is output, whose reader may have stalled.
func (m *Machine) noteGone(h *host, gone bool) {
	if h.gone == gone || m.interruption == nil {
		return
	}
	h.gone = gone
	if !slices.ContainsFunc(m.attempt.hosts, func(h *host) bool { return h.pending && !h.gone }) {
		m.interruption.left = min(m.interruption.left, overtime)
	}
}

// endInterrupted still shows an instance's last words: where it stopped, or why it could not save.
func (m *Machine) endInterrupted() {
	for _, h := range m.liveHosts() {
		if h.pending {
			m.do(Retire{h.Host.Name})
		}
	}
	if a := m.attempt; a != nil && len(a.failures) > 0 {
		switch cause := a.cause(); {
		case cause.Kind == fault.Peer:
		case cause.Code == m.interruption.Code && cause.Message == "": // a scheduler may signal the instances too
		case cause.What == "":
			m.do(Log{Info, cause.Message})
		default:
			m.do(Log{Warning, cause.Headline()})
		}
	}
	m.end(End{Outcome: m.interruption.Outcome, Leaving: m.interruption.leaving, Interrupted: true})
}

// superseded gives the instances no time to save, since the run's folder is no longer theirs.
func (m *Machine) superseded() {
	report := "the other nodes have gone on without this node 0, which had not answered them"
	m.end(End{Outcome: control.Outcome{Code: 1, Report: report}, Leaving: true})
}
