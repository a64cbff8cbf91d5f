package report

import (
	"testing"
	"time"

	"github.com/polaunch/polaunch/worker/internal/report/record"
)

func TestSpeedFollowsTheLastSeconds(t *testing.T) {
	s, now := newStatus(Options{Steps: 130, GlobalBatch: 10}), time.Unix(0, 0)
	for step := 1; step <= 110; step++ {
		if now = now.Add(100 * time.Millisecond); step > 100 {
			now = now.Add(900 * time.Millisecond)
		}
		s.step(now, record.Step{Step: step})
	}
	if got := s.state(); got.SamplesPerSecond != 10 || got.Left != 20*time.Second {
		t.Errorf("got %+v", got)
	}
}
