package worker

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

// clock accounts for the time of an instance's replicas.
type clock struct {
	world     *collective.World
	timelines []*trace.Timeline
	busy      []time.Duration // at the last mark
}

func (s *session) newClock() clock {
	c := clock{world: s.in.World(), busy: make([]time.Duration, s.in.LocalReplicas())}
	for local := range s.in.LocalReplicas() {
		timeline := &trace.Timeline{Replica: s.in.ReplicaOffset() + local, Instance: s.in.Index(), Host: s.in.Host()}
		if s.Trace != "" {
			timeline.KeepSpans(s.in.Replicas())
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
func (t *trainer) gatherTimelines(ctx context.Context) (timelines []*trace.Timeline, err error) {
	var mine [][]byte
	for _, timeline := range t.clock.timelines {
		mine = append(mine, timeline.Encode())
	}
	all, err := gather(ctx, t.session, mine)
	if err != nil {
		return nil, err
	}
	for _, encoded := range slices.Concat(all...) {
		timeline, err := trace.Decode(encoded)
		if err != nil {
			return nil, err
		}
		timelines = append(timelines, timeline)
	}
	return timelines, nil
}

// writeTrace writes --trace, which like --out lies on the launcher's machine. If that place
// cannot be written, the trace goes into the run's folder.
func (t *trainer) writeTrace(ctx context.Context, timelines []*trace.Timeline) error {
	if t.Trace == "" {
		return nil
	}
	write := func(w io.Writer) error { return trace.Write(w, timelines) }
	err := t.in.WriteFile(ctx, t.Trace, write)
	if err == nil {
		return nil
	}
	t.notef("--trace %s: %v; writing %s instead", t.Trace, err, filepath.Join(t.Out, traceFile))
	return t.folder.Replace(traceFile, write)
}
