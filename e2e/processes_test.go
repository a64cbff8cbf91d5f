package e2e

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// pids returns the job's live processes whose environment has all these NAME=VALUE
// entries. It reads /proc, and so finds none on macOS.
func (j *job) pids(entries ...string) (pids []int) {
	entries = append(entries, j.marker)
	all, _ := os.ReadDir("/proc")
	for _, entry := range all {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		environ := procStrings(pid, "environ")
		if !slices.ContainsFunc(entries, func(e string) bool { return !slices.Contains(environ, e) }) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// instancePID waits for the process of an instance.
func (j *job) instancePID(index int) int {
	j.t.Helper()
	var pids []int
	j.until(fmt.Sprint("instance ", index), func() bool {
		pids = j.pids(fmt.Sprint("RANK=", index))
		return len(pids) > 0
	})
	return pids[0]
}

// leavesNothing expects all of the job's processes to end by themselves. Shared
// memory and ports have no life beyond their processes.
func (j *job) leavesNothing() {
	j.t.Helper()
	for deadline := time.Now().Add(patience / 3); len(j.pids()) > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	for _, pid := range j.pids() {
		j.t.Errorf("left behind: %d %q", pid, procStrings(pid, "cmdline"))
		_ = j.signalPID(pid, syscall.SIGKILL)
	}
}

// signalPID signals a process only if it is the job's. Under these tests a number comes round
// again within a minute, and may then be a thread of any process on the machine.
func (j *job) signalPID(pid int, sig syscall.Signal) error {
	held, _ := os.FindProcess(pid) // before the check, since a pidfd stays with its process
	defer held.Release()           //nolint:errcheck // it cannot fail on Unix
	if pid <= 1 || runtime.GOOS == "linux" && !slices.Contains(procStrings(pid, "environ"), j.marker) {
		return fmt.Errorf("%d is no process of the job", pid)
	}
	return held.Signal(sig)
}

func procStrings(pid int, file string) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	return strings.Split(string(text), "\x00")
}

// agentPID needs a job that runs with -v.
func (j *job) agentPID(host string) int {
	j.t.Helper()
	pid, _ := strconv.Atoi(j.prints(`the agent on ` + host + ` has pid (\d+)`)[1])
	return pid
}
