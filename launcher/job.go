package launcher

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/polaunch/polaunch/internal/launch"
)

// Job describes what to run and where. Only Command is required.
type Job struct {
	// Command is the program and its arguments. It must lie at the same path on each host.
	Command []string
	// Dir is the working directory on every host; by default, the launcher's.
	Dir string
	// Env holds NAME=VALUE settings, which beat those that instances inherit.
	Env []string
	// Payload reaches every instance that joins through package instance.
	Payload []byte

	// Hosts is a list such as "a:2,user@b:2". By default the hosts are those of
	// the Slurm allocation, or else this machine.
	Hosts string
	// SSHCommand is the program that reaches a host, with any arguments; by default, ssh.
	SSHCommand []string
	// Instances and Replicas are totals for the job. By default there is an
	// instance for each slot of the hosts, and a replica for each instance.
	Instances, Replicas int

	// MaxRestarts is how many attempts may follow a failed one without any progress.
	MaxRestarts int
	// Grace is the time from SIGTERM to SIGKILL: 10 seconds by default.
	Grace time.Duration

	// Stdin goes to instance 0. Nil gives it end of file, like the others.
	Stdin *os.File
	// Stdout and Stderr take the instances' output, and Stderr the launcher's own
	// messages too. They may be one writer. Nil discards.
	Stdout, Stderr io.Writer
	// Tag starts each of the instances' lines with its host and instance.
	Tag bool
}

// Run runs the job to its end and leaves no process behind. While it runs it
// handles the process's signals, and the end of ctx is like SIGTERM. If the job
// itself fails, the error is an [*Error].
func Run(ctx context.Context, job Job) error {
	switch {
	case len(job.Command) == 0:
		return errors.New("the job has no command")
	case job.MaxRestarts < 0 || job.Grace < 0:
		return errors.New("the job's MaxRestarts or Grace is negative")
	case isAgent(os.Args[1:]): // or each agent would start agents of its own, without end
		return errors.New("a program that calls launcher.Run must call launcher.Agent first")
	}
	var writing sync.Mutex
	stdout, stderr := serialize(job.Stdout, &writing), serialize(job.Stderr, &writing)
	return Execute(ctx, launch.Spec{
		Command: job.Command, Dir: job.Dir, Payload: job.Payload,
		Layout:      launch.Layout{Hosts: job.Hosts, Instances: job.Instances, Replicas: job.Replicas, Env: job.Env},
		Network:     launch.Network{SSHCommand: job.SSHCommand},
		Output:      launch.Output{Stdin: job.Stdin, Stdout: stdout, Stderr: stderr, Tag: job.Tag},
		MaxRestarts: job.MaxRestarts, Grace: cmp.Or(job.Grace, launch.DefaultGrace),
		Log: launch.NewLogger(stderr, 0),
	})
}

// serialize makes a writer safe for several goroutines. A file is so already,
// and must be seen to be one if it is a terminal.
func serialize(w io.Writer, mu *sync.Mutex) io.Writer {
	switch w.(type) {
	case nil:
		return io.Discard
	case *os.File:
		return w
	}
	return lockedWriter{w, mu}
}

type lockedWriter struct {
	w  io.Writer
	mu *sync.Mutex
}

func (l lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}

// Error is the failure of a job that was started, or its interruption.
type Error struct {
	// Code is what the launcher's process should exit with.
	Code int
	// Report gives the first cause. It may have several lines, or be empty.
	Report string
}

func (e *Error) Error() string { return e.Report }
