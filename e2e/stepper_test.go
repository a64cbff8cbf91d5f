package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
	"github.com/polaunch/polaunch/launcher"
)

// stepperInstances is the size of every stepper job.
const stepperInstances = 3

// stepper starts testdata/stepper. Its first snapshot is of step 3, and by default
// instance 1 misbehaves after step 5 of 10.
func (l launch) stepper(t *testing.T, flags, script string, moreFlags ...string) *job {
	t.Helper()
	testenv.Linux(t)
	return l.start(t, slices.Concat(
		[]string{"-n", strconv.Itoa(stepperInstances)}, strings.Fields(flags), moreFlags,
		[]string{build(t, "e2e/testdata/stepper")}, strings.Fields(script))...)
}

// endsUnbroken expects the result that ten steps give when nothing goes wrong.
func (j *job) endsUnbroken() {
	j.t.Helper()
	j.exits(0)
	states := []int64{1, 2, 3}
	for step := int64(1); step <= 10; step++ {
		sum := states[0] + states[1] + states[2]
		for i := range states {
			states[i] = states[i]*31 + sum + step
		}
	}
	if got, want := readFile(j.t, filepath.Join(j.dir, "out", "result")), fmt.Sprint(states[2]); got != want {
		j.t.Errorf("the result is %s, want %s", got, want)
	}
}

// restarted expects so many restarts in all.
func (j *job) restarted(want int) {
	j.t.Helper()
	if got := strings.Count(j.stderr.String(), "restarting"); got != want {
		j.t.Errorf("%d restarts, want %d", got, want)
	}
}

// releaseHold lets a stepper go on from "-do hold".
func (j *job) releaseHold() {
	j.t.Helper()
	if err := os.WriteFile(filepath.Join(j.dir, "release"), nil, 0o644); err != nil {
		j.t.Fatal(err)
	}
}

// ancestor returns an instance's process for 0 generations, its agent for 1, and its keeper for 2.
func (j *job) ancestor(instance, generations int) int {
	j.t.Helper()
	pid := j.instancePID(instance)
	for range generations {
		pid, _ = strconv.Atoi(statFields(pid)[1])
	}
	return pid
}

// statFields returns a process's state, parent and so on.
func statFields(pid int) []string {
	stat := procStrings(pid, "stat")[0]
	return append(strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]), "", "")
}

func (j *job) strike(pid int, sig syscall.Signal) {
	j.t.Helper()
	if err := j.signalPID(pid, sig); err != nil {
		j.t.Fatal(err)
	}
}

// statusLines runs polaunch status --json with the given temporary folder.
func statusLines(t *testing.T, tmp string) (lines []launcher.InstanceStatus) {
	t.Helper()
	cmd := exec.Command(binary(t), "status", "--json")
	cmd.Env = append(cmd.Environ(), "TMPDIR="+tmp, "GORACE=atexit_sleep_ms=0")
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	for text := range strings.Lines(string(out)) {
		var line launcher.InstanceStatus
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		lines = append(lines, line)
	}
	return lines
}
