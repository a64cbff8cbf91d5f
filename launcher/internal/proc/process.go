package proc

import (
	"os"
	"syscall"
)

// A Process is one that the caller does not reap. Its number may pass to another process, or to
// a thread, at any time, so it is known by its start as well. Only Linux tells that.
type Process struct{ pid, start int }

// Find returns the process that has this number now.
func Find(pid int) Process { return Process{pid, describe(pid).start} }

// PID returns the process's number, which is 0 for the zero value.
func (p Process) PID() int { return p.pid }

// Signal reports whether the process was there to get the signal.
func (p Process) Signal(sig syscall.Signal) bool {
	held, _ := os.FindProcess(p.pid) // before the check, since a pidfd stays with its process
	defer held.Release()             //nolint:errcheck // it cannot fail on Unix
	return p.pid > 0 && Find(p.pid) == p && held.Signal(sig) == nil
}

// process is a live process, as the system describes it.
type process struct {
	Process
	parent, group, session int
	caught, ignored        signalSet
}

type signalSet uint64

func (s signalSet) has(sig syscall.Signal) bool { return s>>(sig-1)&1 == 1 }
