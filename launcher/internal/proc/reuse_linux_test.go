package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testenv"
)

// reaper serves all tests, since a second would collect the first one's children.
var reaper = sync.OnceValue(NewReaper)

// inPIDNamespace runs a test again as the first process of a pid namespace, where it can choose its children's numbers.
func inPIDNamespace(t *testing.T, test func(*Reaper)) {
	if os.Getpid() != 1 {
		testenv.Root(t)
		out := must.Get(os.Create(filepath.Join(t.TempDir(), "out")))
		defer out.Close()
		args := []string{"unshare", "--pid", "--kill-child", "--mount-proc", must.Get(os.Executable()), "-test.run=^" + t.Name() + "$", "-test.timeout=1m"}
		c := Command{Path: testenv.Program(t, "unshare"), Args: args, Env: os.Environ(), Files: []*os.File{os.Stdin, out, out}}
		if status := must.Get(reaper().Run(t.Context(), c)); status != 0 {
			t.Fatalf("in the namespace:\n%s", must.Get(os.ReadFile(out.Name())))
		}
		return
	}
	// A new thread would take the chosen number, so the runtime gets spare ones now.
	var locked sync.WaitGroup
	locked.Add(32)
	for range 32 {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
	test(reaper())
}

// startScript returns a shell's pid, and a function that writes a line to its descriptor 3.
func startScript(t *testing.T, r *Reaper, script string) (pid int, proceed func()) {
	in, feed, err := os.Pipe()
	must.Do(t, err)
	c := Command{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: os.Environ(), Files: []*os.File{os.Stdin, os.Stdout, os.Stderr, in}}
	return must.Get(r.Start(c, func(syscall.WaitStatus) {})), func() { fmt.Fprintln(feed) }
}

// reuse waits for a number to be free, and gives it to the leader of a new session, which must outlive the test.
func reuse(t *testing.T, r *Reaper, pid int) {
	r.await(t.Context(), func() bool { return syscall.Kill(pid, 0) != nil && syscall.Kill(-pid, 0) != nil })
	pair := must.Get(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	attr := &syscall.ProcAttr{Files: []uintptr{uintptr(pair[1]), uintptr(pair[1])}, Sys: &syscall.SysProcAttr{Setsid: true}}
	must.Do(t, os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(pid-1)), 0))
	if got := must.Get(syscall.ForkExec("/bin/cat", []string{"cat"}, attr)); got != pid {
		t.Fatalf("the new process has the number %d, want %d", got, pid)
	}
	must.Do(t, syscall.Close(pair[1]))
	t.Cleanup(func() {
		echo := os.NewFile(uintptr(pair[0]), "cat")
		fmt.Fprintln(echo)
		if _, err := echo.Read(make([]byte, 1)); err != nil {
			t.Errorf("the number's new owner has been killed: %v", err)
		}
	})
}

func TestASignalSparesTheNextOwnerOfANumber(t *testing.T) {
	inPIDNamespace(t, func(r *Reaper) {
		// Starts are counted in hundredths of a second.
		pid, proceed := startScript(t, r, "read _ <&3; sleep 0.02")
		p := Find(pid)
		if !p.Descends() || Find(1).Descends() || !p.Signal(syscall.SIGCONT) {
			t.Error("a live child is not told from other processes")
		}
		proceed()
		reuse(t, r, pid)
		if p.Signal(syscall.SIGKILL) {
			t.Error("a process that has ended got a signal")
		}
	})
}

func TestASignalSparesTheNextOwnerOfAGroupThatEndedUnseen(t *testing.T) {
	inPIDNamespace(t, func(r *Reaper) {
		pid, proceed := startScript(t, r, "(read _ <&3; exec setsid sleep 600) &")
		r.await(t.Context(), func() bool { return syscall.Kill(pid, 0) != nil })
		if !r.hasGroup(pid) {
			t.Error("a group that has a member is forgotten")
		}
		proceed()
		reuse(t, r, pid)
		r.SignalGroup(pid, syscall.SIGKILL)
	})
}
