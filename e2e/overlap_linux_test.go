package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSnapshotsMoveOnFromALostSpare(t *testing.T) {
	t.Parallel()
	j := launch{}.stepper(t, "-v --spare-hosts 127.0.0.8,127.0.0.9 --max-restarts 1 --hang-timeout 2s", "-do dawdle -steps 1000000")
	j.prints("the snapshot of step 3 took")
	j.strike(j.agentPID("127.0.0.8"), syscall.SIGSTOP)
	// The first snapshot may have begun before the loss.
	j.prints(`(?s)going on without the spare host 127.0.0.8.*snapshot of step \d+ took.*snapshot of step \d+ took`)
	j.strike(j.agentPID("localhost"), syscall.SIGKILL)
	j.prints("to the spare 127.0.0.9")
	if step := j.prints(`^attempt 1 on 1 hosts from step (\d+)$`)[1]; step == "0" {
		t.Error("the second spare had no snapshot")
	}
}

func TestASpareGoesToTheHostThatCannotComeBack(t *testing.T) {
	t.Parallel()
	j := launch{}.stepper(t, threeLoopbackHosts+"-v --spare-hosts 127.0.0.9 --max-restarts 1", "-do hold-and-break-host -instance 2")
	j.prints("^holding")
	first := j.agentPID("127.0.0.2")
	j.strike(first, syscall.SIGSTOP) // so that the attempt cannot end before its death
	j.releaseHold()
	j.prints("scripted break-host")
	j.strike(first, syscall.SIGKILL)
	j.endsUnbroken()
	j.prints("instance 2 moves from 127.0.0.4 to the spare 127.0.0.9$")
	j.prints(`^attempt 1 on 3 hosts`)
}

func TestAStalledFileSystemIsNamedAndCanBeInterrupted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "out"), 0o777); err != nil {
		t.Fatal(err)
	}
	// Opening a named pipe that nobody reads never returns.
	if err := syscall.Mkfifo(filepath.Join(dir, "out", "result.partial"), 0o666); err != nil {
		t.Fatal(err)
	}
	j := launch{dir: dir}.stepper(t, "--hang-timeout 2s --grace 100ms", "")
	j.prints("still waiting, after 2s, for the file system that holds ")
	j.signalGroup(syscall.SIGINT)
	j.exits(130)
}

func TestAnInstanceThatCannotBeKilledDoesNotHangTheJob(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for the agent's patience to end")
	}
	j := launch{}.stepper(t, "--max-restarts 1 --grace 100ms", "-do hold")
	j.prints("^holding")
	held := j.instancePID(1)
	// A traced process's end is its tracer's to collect, which this one does last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PtraceSeize(held); err != nil {
		t.Skip("cannot trace an instance:", err)
	}
	defer func() {
		_ = syscall.Kill(held, syscall.SIGKILL) // it keeps its number until it is collected
		_, _ = syscall.Wait4(held, nil, syscall.WALL, nil)
	}()
	j.strike(j.instancePID(0), syscall.SIGKILL)
	j.endsUnbroken()
	j.prints(`instance 1 on localhost \(pid ` + strconv.Itoa(held) + `\) has outlived SIGKILL`)
}
