package app

import (
	"strings"
	"testing"
	"time"

	"github.com/polaunch/polaunch/launcher"
)

func TestPrintStatus(t *testing.T) {
	for _, c := range []struct {
		id     string
		asJSON bool
		want   []string
	}{
		{"", false, []string{"abc 7 1h0m", " 2 0 41 30 /run sh -c 'a b'", "xyz 0"}},
		{"a", false, []string{"0 left 8 41 100 waiting in allreduce for instance 1", "1 right 9 40 0 running"}},
		{"abc", true, []string{`{"job":"abc","instance":1,"host":"right","pid":9,"state":"running","step":40,`}},
	} {
		jobs := []launcher.JobStatus{{ID: "xyz"}, {
			ID: "abc", PID: 7, Snapshot: 30, Dir: "/run", Command: []string{"sh", "-c", "a b"}, Started: time.Now().Add(-time.Hour),
			Instances: []launcher.InstanceStatus{
				{Job: "abc", Host: "left", PID: 8, State: "waiting", Step: 41, SamplesPerSecond: 99.7, Operation: "allreduce", WaitsFor: []int{1}},
				{Job: "abc", Instance: 1, Host: "right", PID: 9, State: "running", Step: 40},
			},
		}}
		var out strings.Builder
		if err := (&app{stdout: &out}).printStatus(jobs, c.id, c.asJSON); err != nil {
			t.Fatal(err)
		}
		for _, want := range c.want {
			if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
				t.Errorf("no %q in:\n%s", want, &out)
			}
		}
	}
}
