// Package trace accounts for each replica's time, and writes it as a trace that
// Perfetto and chrome://tracing open.
//
// Each replica fills a [Timeline] of its own. At the end of a run the timelines
// travel to the instance that writes the reports.
package trace

import "time"

// Phase is what a replica spends time on.
type Phase uint8

// The phases.
const (
	Compute     Phase = iota
	Collectives       // in them, or waiting for them
	Input
	Checkpoint // and snapshots
	Evaluation
	Phases // the number of phases
)

func (p Phase) String() string {
	return [...]string{"compute", "collectives", "input", "checkpoint", "evaluation"}[p]
}

// spanBudget bounds a whole job's spans, and with that its trace, to about 100 MB.
const spanBudget = 1 << 20

// Span is a stretch of one phase.
type Span struct {
	Start  int64 // nanoseconds since 1970
	Length time.Duration
	Step   int
	Phase  Phase
}

// Timeline is one replica's time. One goroutine fills it.
type Timeline struct {
	Replica  int
	Instance int
	Host     string

	Totals  [Phases]time.Duration
	Spans   []Span
	Dropped int // spans past the budget, which count in the totals alone

	origin time.Time // its wall clock places the spans, and its monotonic clock measures them
}

// KeepSpans makes Add keep spans for a trace, up to this replica's share of the budget.
func (t *Timeline) KeepSpans(replicas int) {
	t.origin, t.Spans = time.Now(), make([]Span, 0, spanBudget/max(replicas, 4))
}

// Add records time spent in a step (from 1). It allocates nothing.
func (t *Timeline) Add(phase Phase, step int, start time.Time, length time.Duration) {
	t.Totals[phase] += length
	switch {
	case t.origin.IsZero():
	case len(t.Spans) < cap(t.Spans):
		t.Spans = append(t.Spans, Span{t.origin.UnixNano() + int64(start.Sub(t.origin)), length, step, phase})
	default:
		t.Dropped++
	}
}
