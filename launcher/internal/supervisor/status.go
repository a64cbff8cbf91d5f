package supervisor

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/polaunch/polaunch/internal/launch/status"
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

func (m *speedometer) observe(samples int64, now time.Time) {
	elapsed := now.Sub(m.at)
	switch {
	case m.samples == 0: // the first count includes earlier attempts' samples
	case elapsed >= speedWindow || m.rate == 0 && samples > m.samples:
		m.rate = float64(samples-m.samples) / elapsed.Seconds()
	default:
		return
	}
	m.samples, m.at = samples, now
}

func (s *supervisor) publish() {
	job := status.Job{ID: s.Job, Command: s.Program.Command, Dir: s.Program.Dir, PID: os.Getpid(), Started: s.began}
	if s.Program.Builtin {
		// A URL among the arguments may hold a password.
		args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool { return strings.Contains(arg, "://") })
		job.Command = append([]string{"polaunch"}, args...)
	}
	if s.snapshot != nil {
		job.Snapshot = s.snapshot.Step
	}
	if a := s.attempt; a != nil {
		job.Restarts = a.number
		for _, in := range a.instances {
			job.Instances = append(job.Instances, s.describe(in))
		}
	}
	s.status.Publish(job)
}

func (s *supervisor) describe(in *instance) status.Instance {
	a := s.attempt
	d := status.Instance{Job: s.Job, Instance: in.Index, Host: in.Host, PID: in.pid, Step: in.vitals.Step, SamplesPerSecond: in.speed.rate}
	switch {
	case in.exit != nil:
		d.State = "exited"
	case a.stopping:
		d.State = "stopping"
	case in.vitals.Suspended:
		d.State = "suspended"
	case max(in.vitals.Silent, in.host.silent) > max(longWait, 2*s.Tick()):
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
	for _, m := range []*meeting{&a.meeting, &a.saving} {
		if _, came := m.calls[in.Index]; came && m.waited >= longWait {
			return a.purpose(m), indexes(a.absent(m))
		}
	}
	for _, r := range in.vitals.Ranks {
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
