package agent

import (
	"cmp"
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/proc"
)

const (
	// These bound the wait for the rest of a failed instance's standard error, which a
	// child of its own may hold open.
	stderrWait, stderrWaitAfterSignal = 200 * time.Millisecond, 20 * time.Millisecond
	// maxExitTime is how long after an uncaught exception a program may still be running its exit hooks.
	maxExitTime = time.Minute
)

// changed runs under the reaper's lock.
func (in *instance) changed(status syscall.WaitStatus) {
	in.suspended.Store(status.Stopped())
	if !proc.Ended(status) {
		return
	}
	defer in.ended.Store(true) // after which the counters may be unmapped
	exit := control.Exited{Code: status.ExitStatus(), Asked: in.asked.Load(), Step: in.counters.Step.Load()}
	if status.Signaled() {
		exit.Signal, exit.Code = status.Signal(), 128+int(status.Signal())
	}
	go func(failed time.Time) {
		defer in.attempt.reports.Done()
		if exit.MPI = in.attempt.world.State(in.Index); exit.Code != 0 || exit.MPI.Open {
			failed = in.explain(&exit, failed)
		}
		exit.Age = time.Since(failed)
		in.tell(exit)
	}(time.Now())
}

// explain adds what the instance has said of its failure, and returns when that was.
func (in *instance) explain(exit *control.Exited, ended time.Time) time.Time {
	wait := stderrWait
	if exit.Signal != 0 {
		wait = stderrWaitAfterSignal
	}
	select {
	case <-in.streams[len(in.streams)-1].ended:
	case <-time.After(wait):
	}
	var raised time.Time
	exit.Stderr, raised = in.tail.read()
	// Python exits with 1 after an exception, unless a library aborts on the way out.
	if fatal := exit.Code == 1 || exit.Signal == syscall.SIGABRT; exit.Asked && !in.raising.Load() || !exit.Asked && !fatal {
		exit.Exception, raised = "", time.Time{}
	}
	if !exit.Asked {
		exit.Exception = cmp.Or(in.recordedException(), exit.Exception)
	}
	if ended.Sub(raised) < maxExitTime && raised.Before(ended) {
		return raised
	}
	return ended
}

// recordedException returns the first line of what PyTorch's @record left in the error file.
func (in *instance) recordedException() string {
	var record struct{ Message struct{ Message string } }
	if text, err := os.ReadFile(in.errorFile()); err == nil {
		_ = json.Unmarshal(text, &record)
	}
	line, _, _ := strings.Cut(record.Message.Message, "\n")
	return line
}

// stop reports whether the instance is to get the signal now. The attempt's lock is held.
func (in *instance) stop(stop control.Stop) (signal bool) {
	t, a, grace := in.attempt, in.attempt.agent, stop.Grace
	if stop.Abort && (in.joined.PID() != 0 || a.program.Builtin) {
		grace = stop.JoinedGrace
	}
	if in.suspended.Load() && stop.Abort && !a.paused.Load() {
		grace = 0
	}
	first := !in.stopping
	if in.stopping = true; first && stop.Abort && !in.ended.Load() {
		stderr, raised := in.tail.read()
		in.raising.Store(time.Since(raised) < maxExitTime && !stderr.Echo)
	}
	kill := func() {
		in.asked.Store(true)
		a.reaper.SignalGroup(in.pid, syscall.SIGKILL)
	}
	if grace == 0 {
		kill()
		return false
	}
	if stop.Abort && in.link != nil {
		in.link.Notify(control.Abort{})
	}
	if first && in.raising.Load() {
		// It may be the first cause, which only its own exit can prove.
		in.timers = append(in.timers, time.AfterFunc(2*grace, kill), time.AfterFunc(grace, func() {
			in.asked.Store(true)
			a.reaper.Terminate(t.ctx, []int{in.pid}, syscall.SIGTERM, grace/2)
		}))
		return false
	}
	in.timers = append(in.timers, time.AfterFunc(grace, kill))
	if first {
		in.asked.Store(true)
	}
	return first
}
