package replica

import "time"

// Stats describes the last call of Run.
type Stats struct {
	// Cycles is an estimate of what the call would take on the target.
	Cycles int64
	// OptimizerStateBytes is the most state that a local replica keeps, on chip or off.
	OptimizerStateBytes int
}

// Stats returns the figures of the last call. Before the first, only the state's size is set.
func (e *Executable) Stats() Stats {
	if !e.IsAttached() {
		return Stats{}
	}
	last, micros := e.machines[0].Stats(), e.img.Options.GradientAccumulation
	var s Stats
	if steps := len(last.Timestamps) / micros; steps > 0 {
		s.Cycles = e.img.Program.Cycles(steps, micros)
	}
	for _, m := range e.machines {
		if m.Updater != nil {
			s.OptimizerStateBytes = max(s.OptimizerStateBytes, m.Updater.StateBytes())
		}
	}
	return s
}

// Timestamp holds the host's times for one micro batch: when the device asked for its first input and
// had its last, and when it began its first output and completed its last.
type Timestamp struct {
	InputAsked, InputComplete   time.Time
	OutputBegun, OutputComplete time.Time
}

// Timestamps returns an entry for each micro batch of the last call, on the first local replica.
func (e *Executable) Timestamps() []Timestamp {
	if !e.IsAttached() {
		return nil
	}
	var all []Timestamp
	for _, s := range e.machines[0].Stats().Timestamps {
		all = append(all, Timestamp(s))
	}
	return all
}

// Latency sums up the last call's micro batches, each from asking for its input to completing its output.
func (e *Executable) Latency() (least, mean, most time.Duration) {
	var n time.Duration
	for _, s := range e.Timestamps() {
		if s.InputAsked.IsZero() || s.OutputComplete.IsZero() {
			continue
		}
		d := s.OutputComplete.Sub(s.InputAsked)
		if n++; n == 1 {
			least = d
		}
		least, mean, most = min(least, d), mean+d, max(most, d)
	}
	return least, mean / max(n, 1), most
}
