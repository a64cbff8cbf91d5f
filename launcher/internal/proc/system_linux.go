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

// processes lists those that have not ended.
func processes() (all []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if p := describe(pid); p.pid != 0 {
			all = append(all, p)
		}
	}
	return all
}

// describe returns the zero value for a process that has ended.
func describe(pid int) process {
	fields := stat("/proc/" + strconv.Itoa(pid))
	// A first thread that has ended shows as a zombie, while the others run.
	if len(fields) <= 31 || fields[0] == "Z" && fields[17] == "1" {
		return process{}
	}
	number := func(i int) int { n, _ := strconv.Atoi(fields[i]); return n }
	return process{
		Process: Process{pid, number(19)}, parent: number(1), group: number(2), session: number(3),
		ignored: signalSet(number(30)), caught: signalSet(number(31)),
	}
}

// Descends reports whether the process is a descendant of this one.
func (p Process) Descends() bool {
	parent := describe(p.pid).parent
	return parent != 0 && (parent == os.Getpid() || Find(parent).Descends())
}

func programName(pid int) string {
	path, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/exe")
	return filepath.Base(path)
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

// UnreadBytes is the ioctl FIONREAD.
const UnreadBytes = unix.TIOCINQ
