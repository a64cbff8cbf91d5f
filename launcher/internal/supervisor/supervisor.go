package supervisor

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/launch/plan"
	"github.com/polaunch/polaunch/internal/launch/status"
	"github.com/polaunch/polaunch/launcher/internal/console"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/fleet"
	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/verdict"
)

// Config is a job whose plan is made.
type Config struct {
	fleet.Config
	Plan    plan.Plan
	Console console.Options
	Stdin   *os.File
	// Kernels, if not nil, is the set that the user forces.
	Kernels    *kernel.Set
	MasterAddr string
	MasterPort int
	// WatchSuspended makes it a fault for any program to stay stopped by a signal.
	WatchSuspended bool
	// Signals delivers those of [Signals].
	Signals <-chan os.Signal
	// Ended is told the outcome while the agents are still up.
	Ended func(error)
}

// Error is the end of a job that ran, or was interrupted.
type Error control.Verdict

func (e *Error) Error() string { return e.Report }

type supervisor struct {
	Config
	ctx     context.Context // ends when the job is interrupted
	cancel  context.CancelFunc
	mailbox *mailbox
	ticker  *time.Ticker
	began   time.Time

	fleet   *fleet.Fleet
	console *console.Console
	files   *folder.Service
	status  *status.Publisher
	stdin   <-chan []byte

	hosts    map[string]*host // by name; spares too
	suspects map[string]bool  // by gossip name
	kernels  kernel.Set
	policy   verdict.Policy
	snapshot *snapshot
	attempt  *attempt

	slowFiles  bool // and the user has been told
	stuckFiles bool // a request outlasted an interruption

	interruption *interruption
}

// Run runs a job to its end, and leaves nothing behind.
func Run(ctx context.Context, c Config) (err error) {
	s := newSupervisor(c)
	defer context.AfterFunc(ctx, func() {
		s.mailbox.post(func() { s.interrupt(1, context.Cause(ctx).Error()) })
	})()
	defer func() { s.close(err) }()
	if err := s.startHosts(); err != nil {
		return s.interruptedOr(err)
	}
	for number := 0; ; number++ {
		if err := s.runAttempt(number); err != nil || s.interruption != nil || len(s.attempt.failures) == 0 {
			return s.interruptedOr(err)
		}
		cause := s.attempt.cause(s.console)
		decision, policy := s.policy.Decide(cause, s.attempt.reached())
		s.policy = policy
		if !decision.Restart {
			return s.failed(cause, decision.Reason)
		}
		moved, err := s.replaceHosts(cause)
		if s.interruption != nil {
			return s.interruptedOr(nil)
		}
		if err != nil {
			return s.failed(cause, err.Error())
		}
		s.announceRestart(cause, moved)
	}
}

func newSupervisor(c Config) *supervisor {
	s := &supervisor{
		Config: c, mailbox: newMailbox(), ticker: time.NewTicker(c.Tick()), began: time.Now(),
		files: folder.NewService(c.Program.Dir),
		hosts: map[string]*host{}, suspects: map[string]bool{},
		policy: verdict.Policy{MaxRestarts: c.MaxRestarts, Builtin: c.Program.Builtin},
	}
	s.Console.Failed = func(err error) { s.mailbox.post(func() { s.outputFailed(err) }) }
	s.console = console.New(s.Console)
	s.Log = s.Log.Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { s.console.MakeRoom() }))
	s.fleet = fleet.New(s.Config.Config, s.receive, s.overhear)

	s.ctx, s.cancel = context.WithCancel(context.Background())
	var err error
	if s.status, err = status.NewPublisher(s.Job); err != nil {
		s.Log.Debug().Msgf("polaunch status will not show this job: %v", err)
	}
	return s
}

func (s *supervisor) close(outcome error) {
	s.cancel()
	s.ticker.Stop()
	s.Ended(outcome)
	s.fleet.Close()
	if s.stuckFiles {
		go s.files.Close()
	} else {
		s.files.Close()
	}
	s.status.Close()
	if outcome != nil {
		s.console.MakeRoom()
	}
}

// until runs the event loop until done is true.
func (s *supervisor) until(done func() bool) {
	for !done() {
		select {
		case <-s.mailbox.ready:
			s.mailbox.run()
		case sig := <-s.Signals:
			s.signalled(sig)
		case <-s.ticker.C:
			s.mailbox.run() // what has been heard counts before silence does
			s.tick()
		}
	}
}

// await runs work in the background, and the event loop until it returns. The work
// must not touch the supervisor's state, and must end with s.ctx.
func (s *supervisor) await(work func() error) (err error) {
	done := false
	go func() {
		result := work()
		s.mailbox.post(func() { err, done = result, true })
	}()
	s.until(func() bool { return done })
	return err
}

// unlessOverdue is [supervisor.await] for work that cannot be interrupted. It
// returns false if the user has stopped waiting for that.
func (s *supervisor) unlessOverdue(work func()) bool {
	done := false
	go func() {
		work()
		s.mailbox.post(func() { done = true })
	}()
	s.until(func() bool { return done || s.interruption.overdue() })
	return done
}

func (s *supervisor) tick() {
	s.watchHosts()
	if s.running() {
		s.watchSettling()
		s.watchMeetings()
		s.watchPace()
	}
	s.watchInterruption()
	s.publish()
}

func (s *supervisor) failed(cause verdict.Failure, noRestart string) error {
	if cause.Detail != "" {
		s.Log.Warn().Msg(cause.Detail)
	}
	if noRestart != "" {
		s.Log.Warn().Msgf("giving up: %s", noRestart)
	}
	a := s.attempt
	return &Error{Code: cause.Code, Report: verdict.Report(cause, a.victims(cause), len(a.plan.Hosts))}
}

func (s *supervisor) announceRestart(cause verdict.Failure, moved string) {
	lines := []string{cause.Detail, cause.Headline()}
	for _, f := range s.attempt.failures {
		if f.Instance == verdict.NoInstance && f.Host != "" && f.Headline() != cause.Headline() {
			lines = append(lines, f.Headline()) // a host that was lost meanwhile
		}
	}
	for _, line := range append(lines, moved) {
		if line != "" {
			s.Log.Warn().Msg(line)
		}
	}
	from := ""
	if s.snapshotSources() != nil {
		from = fmt.Sprint(", from the snapshot of step ", s.snapshot.Step)
	}
	s.Log.Warn().Msgf("restarting all instances (restart %d)%s", s.attempt.number+1, from)
}
