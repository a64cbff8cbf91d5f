package app

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/launcher"
)

// detachedVariable marks the process that runs a job for --detach. Its standard output takes the job's id.
const detachedVariable = "POLAUNCH_DETACHED"

// detach runs the same command line in a session of its own. Until the job has started,
// that process's messages and its exit code are this one's.
func (a *app) detach(args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(self, args...)
	child.Env, child.SysProcAttr = append(os.Environ(), detachedVariable+"=1"), &syscall.SysProcAttr{Setsid: true}
	child.Stdin, child.Stderr = a.stdin, a.stderr
	out, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return err
	}
	go func() { _ = child.Process.Signal(<-signals) }()
	if id, err := bufio.NewReader(out).ReadString('\n'); err == nil {
		_, err = io.WriteString(a.stdout, id)
		return cmp.Or(err, error(&launcher.Error{}))
	}
	_ = child.Wait() // its code says it all
	return &launcher.Error{Code: max(child.ProcessState.ExitCode(), 1)}
}

// runDetached leaves the job's output to its record, and lets go of the terminal once the job has started.
func runDetached(job *launcher.Job) {
	job.Stdin, job.Stdout, job.Show = nil, nil, func(_, _, _ int) bool { return false }
	job.Stderr = struct{ io.Writer }{job.Stderr} // so that no instance takes it for a terminal
	job.Started = func(id string) {
		null, _ := os.OpenFile(os.DevNull, os.O_RDWR, 0)
		defer null.Close()
		_, _ = unix.Dup2(int(null.Fd()), 0), unix.Dup2(int(null.Fd()), 2)
		fmt.Println(id)
		_ = unix.Dup2(int(null.Fd()), 1)
	}
}
