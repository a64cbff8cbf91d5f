package worker

import "time"

// warmUpSteps are left out of an attempt's speed, unless it has no others.
const warmUpSteps = 10

// speedometer measures training alone: checkpoints and snapshots count, evaluation does not.
type speedometer struct {
	steps, skipped int       // in this attempt
	from, to       time.Time // the timed stretch
	// earlier is the steps a second of the attempt before, for one that has nothing left to train.
	earlier float64
}

func (s *speedometer) start() { s.from = time.Now() }

// count notes that n more steps are done.
func (s *speedometer) count(n int) {
	if s.skipped == 0 && s.steps >= warmUpSteps {
		s.skipped, s.from = s.steps, s.to
	}
	s.steps += n
	s.to = time.Now()
}

// exclude takes a pause that has just ended out of the timed stretch.
func (s *speedometer) exclude(pause time.Duration) { s.from, s.to = s.from.Add(pause), s.to.Add(pause) }

func (s *speedometer) stepsPerSecond() float64 {
	if s.steps == 0 || !s.to.After(s.from) {
		return s.earlier
	}
	return float64(s.steps-s.skipped) / s.to.Sub(s.from).Seconds()
}
