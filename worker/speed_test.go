package worker

import (
	"math"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
)

func TestSpeedLeavesOutWarmUpAndPauses(t *testing.T) {
	start := time.Now()
	s := speedometer{since: start}
	s.count(0, 10, start.Add(20*time.Second))
	if got := s.stepsPerSecond(); got != 0.5 {
		t.Errorf("the warm-up alone gives %v steps a second", got)
	}
	s.count(10, 10, start.Add(21*time.Second))
	s.exclude(7 * time.Second)
	s.count(20, 2, start.Add(30*time.Second))
	if got := s.stepsPerSecond(); got != 4 {
		t.Errorf("got %v steps a second, want 4", got)
	}
}

func TestTheSummaryCoversEveryAttempt(t *testing.T) {
	r := train(t, Request{Config: reference("mlp-sgd.yaml"), Replicas: 2})
	first := r.summary()
	_, err := r.resume(0, "steps=21")
	must.Do(t, err)
	m, err := checkpoint.Inspect(r.path(checkpoint.Dir(21)))
	must.Do(t, err)
	s := r.summary()
	if m.Timed.Steps != 11 || m.Timed.Seconds <= 10*12/first.SamplesPerSecond || math.Abs(s.SamplesPerSecond*m.Timed.Seconds-11*12) > 1e-6 {
		t.Errorf("%v samples a second, then %v over %+v", first.SamplesPerSecond, s.SamplesPerSecond, m.Timed)
	}
	if s.BytesSent.SHM < first.BytesSent.SHM*9/10 || s.BytesSent.SHM == 0 {
		t.Errorf("sent %+v, then %+v", first.BytesSent, s.BytesSent)
	}
}
