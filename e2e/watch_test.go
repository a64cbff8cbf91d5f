package e2e

import (
	"flag"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/testenv"
)

// outlast lets a --hang-timeout of 1s pass several times over, to show that nothing comes of it.
func outlast() { time.Sleep(3 * time.Second) }

func TestNoFalseAlarm(t *testing.T) {
	t.Parallel()
	for name, pause := range map[string]func(j *job){
		"a long step": func(*job) { outlast() },
		"Ctrl-Z": func(j *job) {
			instance := j.instancePID(0)
			j.signalGroup(syscall.SIGTSTP)
			j.until("a stop", func() bool { return statFields(j.cmd.Process.Pid)[0] == "T" && statFields(instance)[0] == "T" })
			outlast()
			j.signalGroup(syscall.SIGCONT)
		},
		"a stopped launcher": func(j *job) {
			j.signal(syscall.SIGSTOP)
			outlast()
			j.signal(syscall.SIGCONT)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := launch{}.stepper(t, threeLoopbackHosts+"--max-restarts 1 --hang-timeout 1s", "-do hold")
			j.prints("^holding")
			pause(j)
			j.releaseHold()
			j.endsUnbroken()
			j.restarted(0)
		})
	}
}

var overload = flag.Duration("overload", 0, "how long TestNoFalseAlarmUnderOverload trains")

func TestNoFalseAlarmUnderOverload(t *testing.T) {
	if *overload == 0 {
		t.Skip("it takes all CPUs; run it alone, with -args -overload 5m")
	}
	for range runtime.NumCPU() {
		hog := exec.CommandContext(t.Context(), "sh", "-c", "while kill -0 $PPID; do :; done")
		if err := hog.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = hog.Wait() })
	}
	j := launch{}.start(t, "-n", "64", "--grace", "2m", "train", "--set", "steps=100000000")
	j.prints(`^step +\d`)
	time.Sleep(*overload)
	j.signal(syscall.SIGTERM)
	j.exits(143).restarted(0)
	j.prints("stopped after step")
}

func TestAHangIsDiagnosed(t *testing.T) {
	t.Parallel()
	j := launch{}.stepper(t, "--collective-timeout 5s", "-do hold").exits(1)
	j.prints(`the goroutines of instance 1.*\ngoroutine 1 .*\n(.+\n)*main.holdUntilReleased`)
	j.prints(`instance 1 on localhost has not arrived\n +rank 1 left allreduce #5\b.* ago`)
}

func TestEitherTimeoutEndsTheTrainersWait(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	for _, limit := range []string{"--collective-timeout=5s", "--set=op_timeout=5s"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			j := launch{}.start(t, "-n", "2", "--hang-timeout", "1h", "--max-restarts", "0", "train", "--set", "steps=100000000", limit)
			j.prints(`^step +\d`)
			j.strike(j.instancePID(1), syscall.SIGSTOP)
			j.exits(1).prints(`timed out after 5s: .*rank 1 on localhost`)
		})
	}
}

func TestASlowReplicaIsReported(t *testing.T) {
	t.Parallel()
	j := launch{}.stepper(t, "--hang-timeout 500ms", "-do dawdle -steps 1000000")
	j.prints(`replica 1 \(instance 1 on localhost\) is steadily slower`)
}

func TestStatusShowsWhoWaitsForWhom(t *testing.T) {
	t.Parallel()
	tmp := t.TempDir()
	j := launch{env: []string{"TMPDIR=" + tmp}}.stepper(t, "", "-do hold")
	j.until("instance 0 waiting for instance 1", func() bool {
		lines := statusLines(t, tmp)
		return len(lines) == stepperInstances && lines[0].State == "waiting" && slices.Contains(lines[0].WaitsFor, 1)
	})
	late := statusLines(t, tmp)[1]
	if late.State != "running" || late.Step != 5 || late.Host != "localhost" || late.PID != j.instancePID(1) || late.Job == "" {
		t.Errorf("the late instance shows as %+v", late)
	}
	ask := exec.Command(binary(t), "stacks", late.Job)
	ask.Env = append(ask.Environ(), "TMPDIR="+tmp)
	out, _ := ask.CombinedOutput()
	stacks := string(out)
	if _, own, _ := strings.Cut(stacks, "\ninstance 1 on localhost"); !strings.Contains(own, "main.") || strings.Contains(own, "collective.AllReduce") {
		t.Errorf("the late instance's stack should come last:\n%s", stacks)
	}
	j.signal(syscall.SIGKILL)
	j.wait()
	j.leavesNothing()
	if lines := statusLines(t, tmp); len(lines) > 0 {
		t.Errorf("a killed job still shows as %+v", lines)
	}
}

// The harness holds every job to leaving no process, and with that no shared memory.
func TestAJoinedJobLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(j *job)
		code int
	}{
		"Ctrl-C":          {func(j *job) { j.signalGroup(syscall.SIGINT) }, 130},
		"killed instance": {func(j *job) { j.strike(j.instancePID(2), syscall.SIGKILL) }, 137},
		"killed agent":    {func(j *job) { j.strike(j.ancestor(0, 1), syscall.SIGKILL) }, 1},
		"killed launcher": {func(j *job) { j.signal(syscall.SIGKILL) }, -1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := launch{}.stepper(t, "", "-do hold")
			j.prints("^holding")
			c.end(j)
			j.exits(c.code)
		})
	}
}
