// Package trace accounts for each replica's time, and writes it as a trace that
// Perfetto and chrome://tracing open.
//
// Each replica fills a [Timeline] of its own. At the end of a run the timelines
// travel, encoded, to the instance that writes the reports.
package trace

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"time"
)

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
	Start  int64 // nanoseconds since 1970, by its host's clock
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

	tracing bool
}

// KeepSpans makes Add keep spans for a trace, up to this replica's share of the budget.
func (t *Timeline) KeepSpans(replicas int) {
	t.tracing, t.Spans = true, make([]Span, 0, spanBudget/max(replicas, 4))
}

// Add records time spent in a step (from 1). It allocates nothing.
func (t *Timeline) Add(phase Phase, step int, start time.Time, length time.Duration) {
	t.Totals[phase] += length
	switch {
	case !t.tracing:
	case len(t.Spans) < cap(t.Spans):
		t.Spans = append(t.Spans, Span{start.UnixNano(), length, step, phase})
	default:
		t.Dropped++
	}
}

// Encode returns the timeline as bytes for another instance of the same job.
func (t *Timeline) Encode() []byte {
	var encoded bytes.Buffer
	_ = gob.NewEncoder(&encoded).Encode(t) // plain data into memory cannot fail
	return encoded.Bytes()
}

// Decode reverses Encode.
func Decode(encoded []byte) (*Timeline, error) {
	t := &Timeline{}
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(t); err != nil {
		return nil, fmt.Errorf("decoding a replica's timeline: %w", err)
	}
	return t, nil
}
