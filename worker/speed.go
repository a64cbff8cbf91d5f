package worker

import (
	"time"

	"github.com/polaunch/polaunch/worker/internal/checkpoint"
)

// warmUpSteps are left out of a run's speed, unless it has no others.
const warmUpSteps = 10

// speedometer measures training alone: checkpoints and snapshots count, evaluation
// and restarts do not. Its stretch is saved with the state, and so spans the attempts.
type speedometer struct {
	timed checkpoint.Stretch
	since time.Time // the end of the stretch
}

// count notes that n more steps were done by now, after the given number.
func (s *speedometer) count(before, n int, now time.Time) {
	if before >= warmUpSteps && s.timed.Steps == before {
		s.timed = checkpoint.Stretch{}
	}
	s.timed.Steps += n
	s.timed.Seconds += now.Sub(s.since).Seconds()
	s.since = now
}

// exclude leaves out a pause that has just ended.
func (s *speedometer) exclude(pause time.Duration) { s.since = s.since.Add(pause) }

func (s *speedometer) stepsPerSecond() float64 { return float64(s.timed.Steps) / s.timed.Seconds }
