package launcher

import (
	"cmp"
	"context"
	"errors"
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
	"github.com/polaunch/polaunch/launcher/internal/jobs"
	"github.com/polaunch/polaunch/launcher/internal/proc"
)

// lastWait is how long an interrupted launcher waits for work that it cannot interrupt.
const lastWait = time.Second

// session is the launcher's hold on its process: the signals, the standard streams, and its place among the user's jobs.
type session struct {
	signals     chan os.Signal
	console     *console.Console
	log         zerolog.Logger
	interrupted bool

	about   jobs.Job
	status  *jobs.Publisher
	record  *jobs.Recorder
	started func()
	loop    atomic.Pointer[loop] // while it leads
}

func withSession(job Job, work func(*session) error) error {
	if IsAgent(os.Args[1:]) { // or each agent would start agents of its own, without end
		return errors.New("a program that calls launcher.Run must call launcher.Agent first")
	}
	if err := agent.CheckFileLimit(); err != nil {
		return err
	}
	s := &session{signals: make(chan os.Signal, 16)}
	// With SIGPIPE, a closed pipe is an error to handle, and not the end.
	signal.Notify(s.signals, append(proc.EndingSignals(), syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGWINCH, syscall.SIGPIPE)...)
	defer signal.Stop(s.signals)
	unseen := s.register(job)
	if unseen != nil && (job.Name != "" || job.Started != nil) {
		s.status.Close()
		return unseen
	}
	var writing sync.Mutex
	s.console = console.New(console.Options{
		Stdout: serialize(job.Stdout, &writing), Stderr: serialize(job.Stderr, &writing), Tag: job.Tag, Show: job.Show,
		LogDir: job.LogDir, Stdin: job.Stdin, StdinInstance: job.StdinInstance, Record: s.record,
	})
	if s.log = newLogger(s.console.Messages(), job.Verbosity); unseen != nil {
		s.log.Debug().Msgf("other terminals will not see this job: %v", unseen)
	}
	err := work(s)
	if err == nil {
		s.started() // and has ended already
	}
	outcome := outcomeOf(err)
	s.status.Close()
	err = s.close(err)
	s.record.End(s.about, outcome.Code, outcome.Report)
	return err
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
			if sig, _ := signalOf(sig); isEnding(sig) {
				err = errorOf(failure.StoppedBy(sig))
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
