package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/mpi"
	"github.com/polaunch/polaunch/launcher/internal/proc"
)

const (
	// orphanGrace caps the grace time of instances whose launcher is gone. They
	// could save nothing, since the run's folder went with it.
	orphanGrace = 2 * time.Second
	// killTimeout bounds the wait for killed processes, which may be stuck in a driver.
	killTimeout = 10 * time.Second
)

// Main is the keeper when there are no arguments. The keeper starts the agent
// with one: a scratch folder, which both of them remove.
func Main(args []string) (exitCode int) {
	reaper := proc.NewReaper()
	// Catching SIGPIPE, unlike ignoring it, is not inherited by instances.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, append(proc.EndingSignals(), syscall.SIGUSR1, syscall.SIGUSR2)...)
	var err error
	if len(args) == 0 {
		err = keep(reaper, signals)
	} else {
		err = serve(reaper, signals, args[0])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func keep(reaper *proc.Reaper, signals <-chan os.Signal) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	scratch, _ := os.MkdirTemp("", "polaunch-agent-") // a job can do without
	defer clean(reaper, scratch)

	stdin, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	ended := make(chan syscall.WaitStatus, 1)
	pid, err := reaper.Start(proc.Command{
		Path: self, Args: []string{self, control.AgentCommand, scratch}, Env: os.Environ(),
		Files: []*os.File{stdin, os.Stdout, os.Stderr},
	}, func(status syscall.WaitStatus) {
		if proc.Ended(status) {
			ended <- status
		}
	})
	if err != nil {
		return fmt.Errorf("start the agent: %w", err)
	}
	_ = stdin.Close()
	overdue := make(chan struct{})
	go func() {
		_, _ = io.Copy(feed, os.Stdin)
		_ = feed.Close()
		reaper.Signal(pid, syscall.SIGCONT)
		time.AfterFunc(orphanGrace+time.Second, func() { close(overdue) })
	}()

	for {
		select {
		case sig := <-signals:
			reaper.Signal(pid, sig.(syscall.Signal))
		case <-overdue:
			return nil
		case status := <-ended:
			if status.Signaled() {
				return fmt.Errorf("its agent was killed by %s", unix.SignalName(status.Signal()))
			}
			return nil
		}
	}
}

func withKillTimeout(kill func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	kill(ctx)
}

func clean(reaper *proc.Reaper, scratch string) {
	withKillTimeout(reaper.KillAll)
	if scratch == "" { // or the pattern would match in the working directory
		return
	}
	mpi.Clean(sharedDir(scratch))
	records, _ := filepath.Glob(filepath.Join(scratch, "polaunch-error-*.json"))
	for _, path := range append(records, scratch) {
		_ = os.Remove(path)
	}
}
