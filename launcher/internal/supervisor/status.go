package supervisor

import (
	"slices"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/jobs"
)

const (
	// longWait is how long a rank is in one collective before it shows as waiting.
	longWait    = time.Second
	speedWindow = 2 * time.Second
)

// speedometer measures samples a second.
type speedometer struct {
	samples int64
	at      time.Time
	rate    float64
}

func (s *speedometer) observe(samples int64, now time.Time) {
	elapsed := now.Sub(s.at)
	switch {
	case s.samples == 0: // the first count includes earlier attempts' samples
	case elapsed >= speedWindow || s.rate == 0 && samples > s.samples:
		s.rate = float64(samples-s.samples) / elapsed.Seconds()
	default:
		return
	}
	s.samples, s.at = samples, now
}

// Status fills in what the machine knows of a job's description.
func (m *Machine) Status(job jobs.Job) jobs.Job {
	if m.snapshot != nil {
		job.Snapshot = m.snapshot.Step
	}
	if a := m.attempt; a != nil {
		job.Restarts = a.number
		for _, in := range a.instances {
			job.Instances = append(job.Instances, m.describe(in))
		}
	}
	return job
}

func (m *Machine) describe(in *instance) jobs.Instance {
	a := m.attempt
	d := jobs.Instance{Job: m.Job, Instance: in.Index, Host: in.Host, PID: in.pid, Step: in.progress.Step, SamplesPerSecond: in.speed.rate}
	switch {
	case in.exit != nil:
		d.State = "exited"
	case m.phase == Stopping:
		d.State = "stopping"
	case in.progress.Suspended:
		d.State = "suspended"
	case max(in.progress.Silent, in.host.silent) > max(longWait, 2*m.Tick()):
		d.State = "silent"
	case in.pid == 0:
		d.State = "starting"
	default:
		if d.Operation, d.WaitsFor = a.waitOf(in); d.Operation != "" {
			d.State = "waiting"
		} else {
			d.State = "running"
		}
	}
	return d
}

// waitOf returns what an instance has long been waiting in, and for which others.
func (a *attempt) waitOf(in *instance) (operation string, others []int) {
	for _, b := range a.barriers() {
		if _, came := b.calls[in.Index]; came && b.waited >= longWait {
			return a.purpose(b), indexes(a.absent(b))
		}
	}
	for _, r := range in.progress.Ranks {
		if r.Active && r.Elapsed >= longWait {
			operation = r.Op
			for _, rank := range r.Waiting {
				others = append(others, a.instanceOf(rank).Index)
			}
		}
	}
	slices.Sort(others)
	return operation, slices.Compact(others)
}
