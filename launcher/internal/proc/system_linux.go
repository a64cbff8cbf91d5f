package proc

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptOrphans fails under QEMU's user mode, which runs containers of another architecture.
func adoptOrphans() error {
	return os.NewSyscallError("become a subreaper", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// Tie makes the process that attr starts die with this one.
func Tie(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// stat returns the fields of a stat file that follow the command's name: the
// state, the parent, and so on.
func stat(dir string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, "stat"))
	return strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
}

func children() (pids []int) {
	self := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if fields := stat("/proc/" + entry.Name()); len(fields) > 1 && fields[1] == self {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Busy reports whether a process has an excuse for not answering: one of its
// threads is running or waiting for a CPU, or a debugger holds it.
func Busy(pid int) bool {
	threads, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*")
	for _, thread := range threads {
		if fields := stat(thread); len(fields) > 0 && (fields[0] == "R" || fields[0] == "t") {
			return true
		}
	}
	return false
}
