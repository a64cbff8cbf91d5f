package launcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/jobs"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/launcher/internal/agent"
	"github.com/polaunch/polaunch/launcher/internal/console"
	"github.com/polaunch/polaunch/launcher/internal/failure"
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

// register gives the job its id, and lets other terminals find it.
func (s *session) register(job Job) (err error) {
	s.about = jobs.Job{ID: strings.ToLower(rand.Text()[:jobIDLength]), Name: job.Name, Command: job.describe(), PID: os.Getpid(), Started: time.Now()}
	s.about.Dir, _ = filepath.Abs(job.Dir)
	id := s.about.ID
	s.started = sync.OnceFunc(func() {
		if job.Started != nil {
			job.Started(id)
		}
	})
	if job.Name != "" && (!jobName().MatchString(job.Name) || utf8.RuneCountInString(job.Name) > 64) {
		return fault.Inputf("--name: %q is not up to 64 letters, digits, dots, dashes and underscores", job.Name)
	}
	if s.status, err = jobs.NewPublisher(id); err == nil {
		err = s.status.Serve(s.answer)
	}
	var unrecorded error
	if job.Record || job.Name != "" {
		s.record, unrecorded = jobs.NewRecorder(s.about, s.status.Socket())
	}
	s.status.Publish(s.about)
	return cmp.Or(unrecorded, err)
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

// signalOf also reports whether the signal stands for polaunch stop.
func signalOf(received os.Signal) (sig syscall.Signal, final bool) {
	sig, delivered := received.(syscall.Signal)
	return cmp.Or(sig, syscall.SIGTERM), !delivered
}

func isEnding(sig syscall.Signal) bool {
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
