package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

// endless is a run of four replicas that only a signal ends. It draws random numbers in every way that a run can.
func endless(instances string, sets ...string) []string {
	return withSets([]string{"-n", instances, "--num-replicas", "4", "--grace", patience.String(), "train"}, append([]string{
		"steps=100000000", "checkpoint.every_steps=0", "model={hidden: [16], dropout: 0.1}", "precision=float16", "stochastic_rounding=true",
	}, sets...)...)
}

// trainsPast waits until the run in the folder "run" has more than so many steps on record.
func (j *job) trainsPast(steps int) {
	j.t.Helper()
	j.until(fmt.Sprint("step ", steps+1), func() bool {
		text, _ := os.ReadFile(filepath.Join(j.dir, "run", "metrics.jsonl"))
		return strings.Count(string(text), "\n") > steps
	})
}

// endsLikeUnbroken resumes a stopped endless run on two instances, and compares it with one that never stopped.
func (j *job) endsLikeUnbroken(t *testing.T, sets ...string) {
	t.Helper()
	step, _ := strconv.Atoi(j.prints(`stopped after step (\d+) .*--resume --out run`)[1])
	out, steps := filepath.Join(j.dir, "run"), fmt.Sprint("steps=", step+7)
	run(t, "-n", "2", "train", "--resume", "--out", out, "--set", steps).prints(fmt.Sprintf(`resuming from .*after step %d$`, step))
	sameRun(t, out, trained(t, endless("1", sets...), steps))
}

func TestTrainSavesAndExitsOnASignal(t *testing.T) {
	for signal, sets := range map[syscall.Signal][]string{
		syscall.SIGINT:  nil,
		syscall.SIGTERM: {"shard_optimizer=false", "batches_per_step=3", "prefetch=true", "evaluation.every_steps=20"},
	} {
		t.Run(signal.String(), func(t *testing.T) {
			j := launch{}.start(t, append(endless("4", sets...), "--out", "run", "--trace", "trace.json")...)
			j.trainsPast(0)
			j.signalGroup(signal)
			if text := j.exits(128 + int(signal)).stderr.String(); strings.Count(text, "stopped after") != 1 {
				t.Errorf("stderr is:\n%s", text)
			}
			if !strings.Contains(readFile(t, filepath.Join(j.dir, "trace.json")), `"replica 3`) {
				t.Error("the trace lacks a replica")
			}
			j.endsLikeUnbroken(t, sets...)
		})
	}
}

func TestTrainSavesAndGoesOnAfterSIGUSR1(t *testing.T) {
	testenv.Linux(t)
	j := launch{}.start(t, append(endless("4"), "--out", "run")...)
	j.trainsPast(0)
	j.signal(syscall.SIGUSR1)
	saved := j.prints(`saved (run/checkpoints/step-(\d+))$`)
	step, _ := strconv.Atoi(saved[2])
	j.trainsPast(step + 20)
	run(t, "inspect", filepath.Join(j.dir, saved[1]))

	// A stop that reaches one instance alone stops them all, and is no success.
	j.strike(j.instancePID(2), syscall.SIGTERM)
	if text := j.exits(143).stderr.String(); strings.Count(text, "saved run") != 1 {
		t.Errorf("stderr is:\n%s", text)
	}
	j.endsLikeUnbroken(t)
}

func TestTrainGoesOnFromASnapshot(t *testing.T) {
	testenv.Linux(t)
	for victim, sets := range [][]string{nil, {"shard_optimizer=false", "optimizer.loss_scaling=auto"}} {
		j := launch{}.start(t, append(endless("4", sets...), "--out", "run")...)
		j.trainsPast(20)
		j.strike(j.instancePID(victim), syscall.SIGKILL)
		j.prints(`(?s)resuming from the snapshot after step \d+.*training mlp`)
		j.signal(syscall.SIGTERM)
		j.exits(143).endsLikeUnbroken(t, sets...)
	}
}
