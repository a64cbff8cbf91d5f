package e2e

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. It is far above what any test needs, even on a busy machine.
const patience = 3 * time.Minute

// launch says how to start polaunch. The zero value runs it in an empty folder.
type launch struct {
	dir    string
	env    []string // added to the test's own
	stdin  io.Reader
	prefix []string        // a command that runs polaunch, such as nohup
	adjust func(*exec.Cmd) // last changes, such as a terminal
}

// job is a running or finished polaunch command.
type job struct {
	t              testing.TB
	cmd            *exec.Cmd
	dir            string
	marker         string // in the environment of every process of the job
	stdout, stderr transcript
	done           chan struct{}
	transcribed    chan struct{} // closed when it is done and the transcripts are whole
	follower       *job          // the other node of a [site], which must end alike
}

// run runs polaunch in an empty folder and expects success.
func run(t testing.TB, args ...string) *job {
	t.Helper()
	return launch{}.start(t, args...).exits(0)
}

// start starts polaunch in a process group of its own, as a shell does.
func (l launch) start(t testing.TB, args ...string) *job {
	t.Helper()
	if l.dir == "" {
		l.dir = t.TempDir()
	}
	argv := slices.Concat(l.prefix, []string{binary(t)}, args)
	j := &job{t: t, dir: l.dir, marker: "E2E_JOB=" + rand.Text(), done: make(chan struct{})}
	j.transcribed = j.done
	j.cmd = exec.Command(argv[0], argv[1:]...)
	j.cmd.Dir, j.cmd.Stdin, j.cmd.Stdout, j.cmd.Stderr = l.dir, l.stdin, &j.stdout, &j.stderr
	j.cmd.Env = slices.Concat(j.cmd.Environ(), []string{j.marker, "GORACE=halt_on_error=1 atexit_sleep_ms=0"}, l.env)
	j.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	j.cmd.WaitDelay = 10 * time.Second // a leftover may hold the pipes
	if l.adjust != nil {
		l.adjust(j.cmd)
	}
	if err := j.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(j.done)
		_ = j.cmd.Wait()
	}()
	t.Cleanup(j.finish)
	return j
}

// finish ends the job if the test has not, and holds it to leaving nothing behind.
func (j *job) finish() {
	_ = j.cmd.Process.Kill()
	<-j.done
	j.leavesNothing()
	if j.t.Failed() {
		j.t.Logf("%q\n--- stdout\n%s--- stderr\n%s", j.cmd.Args, j.stdout.tail(), j.stderr.tail())
	}
}

// wait returns the exit code, or -1 if a signal killed polaunch itself.
func (j *job) wait() int {
	j.t.Helper()
	select {
	case <-j.done:
	case <-time.After(patience):
		j.t.Fatalf("still running after %v", patience)
	}
	return j.cmd.ProcessState.ExitCode()
}

// exits waits for the job and expects this exit code.
func (j *job) exits(want int) *job {
	j.t.Helper()
	if got := j.wait(); got != want {
		j.t.Fatalf("exit code %d, want %d", got, want)
	}
	if j.follower != nil {
		j.follower.exits(want)
	}
	return j
}

// signal sends sig to polaunch alone, as kill does.
func (j *job) signal(sig os.Signal) {
	j.t.Helper()
	if err := j.cmd.Process.Signal(sig); err != nil {
		j.t.Fatal(err)
	}
}

// signalGroup sends sig to the foreground process group, as Ctrl-C and Ctrl-Z do.
func (j *job) signalGroup(sig syscall.Signal) {
	j.t.Helper()
	j.signal(syscall.Signal(0)) // the number is the job's only until polaunch is reaped
	if err := syscall.Kill(-j.cmd.Process.Pid, sig); err != nil {
		j.t.Fatal(err)
	}
}

// until polls for a condition that must come true before the job ends.
func (j *job) until(what string, holds func() bool) {
	j.t.Helper()
	for timeout := time.After(patience); !holds(); {
		select {
		case <-j.transcribed:
			if !holds() {
				j.t.Fatalf("the job ended without %s", what)
			}
			return
		case <-timeout:
			j.t.Fatalf("waited %v for %s", patience, what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// prints waits until stdout or stderr matches pattern, in which ^ and $ match at
// lines, and returns the match and its groups.
func (j *job) prints(pattern string) (match []string) {
	j.t.Helper()
	re := regexp.MustCompile("(?m)" + pattern)
	j.until("output that matches "+pattern, func() bool {
		match = re.FindStringSubmatch(j.stdout.String() + "\n" + j.stderr.String())
		return match != nil
	})
	return match
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func (t *transcript) tail() string {
	text := t.String()
	return text[max(0, len(text)-8<<10):]
}
