package train

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
	"github.com/polaunch/polaunch/worker/internal/session"
)

// clock accounts for the time of an instance's replicas.
type clock struct {
	world     *collective.World
	timelines []*trace.Timeline
	busy      []time.Duration // at the last mark
}

func newClock(s *session.Session) clock {
	c := clock{world: s.In.World(), busy: make([]time.Duration, s.In.LocalReplicas())}
	for local := range s.In.LocalReplicas() {
		timeline := &trace.Timeline{Replica: s.In.ReplicaOffset() + local, Instance: s.In.Index(), Host: s.In.Host()}
		if s.Trace != "" {
			timeline.KeepSpans(s.In.Replicas())
		}
		c.timelines = append(c.timelines, timeline)
	}
	return c
}

// spent charges the time since began to every replica.
func (c clock) spent(phase trace.Phase, step int, began time.Time) {
	length := time.Since(began)
	for _, timeline := range c.timelines {
		timeline.Add(phase, step, began, length)
	}
}

// mark notes how long each replica has been in collectives, and returns the time.
func (c clock) mark() time.Time {
	for local := range c.busy {
		c.busy[local] = c.world.Busy(local)
	}
	return time.Now()
}

// onDevice splits the time since the last mark into each replica's collectives and the rest.
// The lengths are measured; a trace shows the collectives as one span at the call's end.
func (c clock) onDevice(step int, marked time.Time) {
	now := time.Now()
	length := now.Sub(marked)
	for local, timeline := range c.timelines {
		waited := min(length, c.world.Busy(local)-c.busy[local])
		timeline.Add(trace.Compute, step, marked, length-waited)
		timeline.Add(trace.Collectives, step, now.Add(-waited), waited)
	}
}

// gatherTimelines gives the leader all the job's timelines, in order of replica.
func (t *trainer) gatherTimelines(ctx context.Context) ([]*trace.Timeline, error) {
	all, err := session.Gather(ctx, t.Session, t.clock.timelines)
	return slices.Concat(all...), err
}

// writeTrace writes --trace, which like --out lies on the launcher's machine. If that place
// cannot be written, the trace goes into the run's folder.
func (t *trainer) writeTrace(ctx context.Context, timelines []*trace.Timeline) error {
	if t.Trace == "" {
		return nil
	}
	write := func(w io.Writer) error { return trace.Write(w, timelines) }
	err := t.In.WriteFile(ctx, t.Trace, write)
	if err == nil {
		return nil
	}
	t.Notef("--trace %s: %v; writing %s instead", t.Trace, err, filepath.Join(t.Out, record.TraceFile))
	return t.folder.Replace(record.TraceFile, write)
}

// warmUpSteps are left out of a run's speed, unless it has no others.
const warmUpSteps = 10

// throughput measures training alone: checkpoints and snapshots count, evaluation
// and restarts do not. Its stretch is saved with the state, and so spans the attempts.
type throughput struct {
	timed checkpoint.Stretch
	since time.Time // the end of the stretch
}

// count notes that n more steps were done by now, after the given number.
func (s *throughput) count(before, n int, now time.Time) {
	if before >= warmUpSteps && s.timed.Steps == before {
		s.timed = checkpoint.Stretch{}
	}
	s.timed.Steps += n
	s.timed.Seconds += now.Sub(s.since).Seconds()
	s.since = now
}

// exclude leaves out a pause that has just ended.
func (s *throughput) exclude(pause time.Duration) { s.since = s.since.Add(pause) }

func (s *throughput) stepsPerSecond() float64 { return float64(s.timed.Steps) / s.timed.Seconds }
