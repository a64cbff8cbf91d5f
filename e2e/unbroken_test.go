package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/race"
)

func manyJobs(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("runs several jobs in a row")
	}
}

// trial is a small training, with dropout and a schedule, that faults must not change.
// It has six replicas and writes into the folder "out".
type trial struct{ steps int }

// trialOf returns a trial of so many steps, or fewer under the race detector, where each takes longer.
func trialOf(steps int) trial {
	if race.Enabled {
		steps /= 5
	}
	return trial{steps}
}

// args returns the launch flags, the command and the command's further flags.
func (tr trial) args(flags []string, more ...string) []string {
	return slices.Concat(flags, []string{
		"--num-replicas", "6", "train", "--out", "out", "--set", fmt.Sprint("steps=", tr.steps),
		"--set", "model={hidden: [32], dropout: 0.1}", "--set", "optimizer.schedule.type=cosine",
	}, more)
}

// unbroken caches, for each trial, what a run in one process with no fault leaves.
var unbroken sync.Map

type outcome struct{ weights, metrics string }

func outcomeOf(j *job) outcome {
	j.t.Helper()
	out := filepath.Join(j.exits(0).dir, "out")
	return outcome{readSummary(j.t, out).WeightsSHA256, readFile(j.t, filepath.Join(out, "metrics.jsonl"))}
}

// endsAsUnbroken expects the job to end with an unbroken run's weights, and its every loss once.
func (tr trial) endsAsUnbroken(j *job) {
	j.t.Helper()
	got := outcomeOf(j)
	cached, ok := unbroken.Load(tr)
	if !ok {
		cached, _ = unbroken.LoadOrStore(tr, outcomeOf(run(j.t, tr.args([]string{"-n", "1"})...)))
	}
	want := cached.(outcome)
	if got.weights != want.weights {
		j.t.Errorf("the weights are %s, and an unbroken run's %s", got.weights, want.weights)
	}
	if lines := strings.Count(got.metrics, "\n"); got.metrics != want.metrics || lines != tr.steps {
		j.t.Errorf("the %d lines of metrics.jsonl are not those of an unbroken run of %d steps", lines, tr.steps)
	}
}

// stepsOnRecord returns the number of lines in a trial's metrics.jsonl.
func (j *job) stepsOnRecord() int {
	text, _ := os.ReadFile(filepath.Join(j.dir, "out", "metrics.jsonl"))
	return strings.Count(string(text), "\n")
}

// checkpointFiles returns the matching files of a trial's checkpoints, oldest first.
func (j *job) checkpointFiles(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(j.dir, "out", "checkpoints", "step-????????", pattern))
	return paths
}

func (j *job) hasEnded() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// catches polls fast, for a moment that may be brief. It gives up when the job ends.
func (j *job) catches(moment func() bool) bool {
	j.t.Helper()
	for deadline := time.Now().Add(patience); !j.hasEnded(); time.Sleep(100 * time.Microsecond) {
		if moment() {
			return true
		}
		if time.Now().After(deadline) {
			j.t.Fatalf("still running after %v", patience)
		}
	}
	return false
}
