package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/launcher/internal/agent"
	"github.com/polaunch/polaunch/launcher/internal/console"
	"github.com/polaunch/polaunch/launcher/internal/failure"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
)

// lastWait is how long an interrupted launcher waits for work that it cannot interrupt.
const lastWait = time.Second

// session is the launcher's hold on its process: the signals and the standard streams.
type session struct {
	signals     chan os.Signal
	console     *console.Console
	log         zerolog.Logger
	interrupted bool
}

func withSession(job Job, work func(*session) error) error {
	if IsAgent(os.Args[1:]) { // or each agent would start agents of its own, without end
		return errors.New("a program that calls launcher.Run must call launcher.Agent first")
	}
	if err := agent.CheckFileLimit(); err != nil {
		return err
	}
	var writing sync.Mutex
	s := &session{signals: make(chan os.Signal, 16), console: console.New(console.Options{
		Stdout: serialize(job.Stdout, &writing), Stderr: serialize(job.Stderr, &writing), Tag: job.Tag, Show: job.Show,
		LogDir: job.LogDir, Stdin: job.Stdin, StdinInstance: job.StdinInstance,
	})}
	s.log = newLogger(s.console.Messages(), job.Verbosity)
	// With SIGPIPE, a closed pipe is an error to handle, and not the end.
	signal.Notify(s.signals, append(proc.EndingSignals(), syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGWINCH, syscall.SIGPIPE)...)
	defer signal.Stop(s.signals)
	return s.close(work(s))
}

// close waits for the reader of the output, unless the user will not. The error then
// has no report, since whoever printed that would wait in turn.
func (s *session) close(err error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if s.interrupted {
		cancel()
	}
	var closed atomic.Bool
	stopped := s.interruptible(ctx, func(context.Context) error {
		s.console.Close(outcomeOf(err).Report)
		closed.Store(true)
		return nil
	})
	if closed.Load() {
		return err
	}
	return &Error{Code: outcomeOf(cmp.Or(err, stopped)).Code}
}

// interruptible runs work until it returns, or until a signal or ctx ends the job.
func (s *session) interruptible(ctx context.Context, work func(context.Context) error) (err error) {
	working, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- work(working) }()
	for err == nil {
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			err = &Error{Code: 1, Report: context.Cause(ctx).Error()}
		case sig := <-s.signals:
			if isEnding(sig) {
				err = errorOf(failure.StoppedBy(sig.(syscall.Signal)))
			} else if sig == syscall.SIGTSTP {
				suspendSelf()
			}
		}
	}
	s.interrupted = true
	cancel()
	select {
	case <-done:
	case <-time.After(lastWait):
	}
	return err
}

func isEnding(sig os.Signal) bool {
	return sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGQUIT || sig == syscall.SIGHUP
}

// suspendSelf stops this process, and returns after fg or bg.
func suspendSelf() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		select {
		case <-continued:
		case <-time.After(time.Second): // process 1 of a container cannot stop itself
		}
	}
}

// newLogger writes messages for people. When verbose, each has the time since the start.
func newLogger(w io.Writer, verbosity int) zerolog.Logger {
	start := time.Now()
	lines := zerolog.ConsoleWriter{
		Out:        w,
		NoColor:    true,
		PartsOrder: []string{zerolog.LevelFieldName, zerolog.MessageFieldName},
		FormatLevel: func(level any) string {
			label := "polaunch:"
			if verbosity > 0 {
				label += fmt.Sprintf(" %.3fs", time.Since(start).Seconds())
			}
			if level == zerolog.LevelWarnValue {
				label += " warning:"
			}
			return label
		},
	}
	return zerolog.New(lines).Level(levels[supervisor.Info+supervisor.Level(min(max(verbosity, 0), 2))])
}

var levels = [...]zerolog.Level{
	supervisor.Warning: zerolog.WarnLevel, supervisor.Info: zerolog.InfoLevel,
	supervisor.Debug: zerolog.DebugLevel, supervisor.Trace: zerolog.TraceLevel,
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
