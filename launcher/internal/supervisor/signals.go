package supervisor

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/verdict"
)

// overtime is how long after SIGKILL an interrupted job still waits for its hosts
// and for the reader of its output.
const overtime = 3 * time.Second

// repeatTime is how soon a second SIGINT is no second Ctrl-C: timeout(1) signals
// its child and then its group.
const repeatTime = 200 * time.Millisecond

// Signals returns the signals that a job handles. Under nohup, SIGHUP stays ignored.
func Signals() []os.Signal {
	signals := []os.Signal{
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGTSTP, syscall.SIGWINCH,
		syscall.SIGPIPE, // so that a closed pipe is an error to handle, not the end
	}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// interruption is the end of a job for a reason outside it.
type interruption struct {
	Error
	at   time.Time
	left time.Duration // until the launcher stops waiting
}

func (i *interruption) overdue() bool { return i != nil && i.left <= 0 }

func (s *supervisor) signalled(sig os.Signal) {
	switch sig := sig.(syscall.Signal); sig {
	case syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP:
		if s.interruption != nil && sig == syscall.SIGINT && time.Since(s.interruption.at) > repeatTime {
			s.hurry()
		} else if s.interruption == nil && sig == syscall.SIGINT && s.running() {
			s.Log.Info().Msgf("stopping; the instances have %v, or until another Ctrl-C", s.Grace)
		}
		s.interrupt(128+int(sig), "stopped by "+verdict.SignalName(sig))
	case syscall.SIGUSR1, syscall.SIGUSR2:
		s.broadcast(control.Signal{Signal: sig})
	case syscall.SIGWINCH:
		s.broadcast(s.console.Window())
	case syscall.SIGTSTP:
		s.suspend()
	}
}

func (s *supervisor) running() bool { return s.attempt != nil && !s.attempt.over() }

func (s *supervisor) broadcast(body any) {
	for _, h := range s.hosts {
		h.Control.Notify(body)
	}
}

// interrupt lets the instances save and exit. Their collectives go on working.
func (s *supervisor) interrupt(code int, report string) {
	if s.interruption != nil {
		return
	}
	s.interruption = &interruption{Error{Code: code, Report: report}, time.Now(), s.Grace + overtime}
	s.cancel()
	if s.running() {
		s.stop(control.Stop{Grace: s.Grace})
	}
}

func (s *supervisor) hurry() {
	s.interruption.left = min(s.interruption.left, overtime)
	if s.running() {
		s.stop(control.Stop{})
	}
}

func (s *supervisor) watchInterruption() {
	if s.interruption == nil {
		return
	}
	if s.interruption.left -= s.Tick(); s.interruption.overdue() && s.attempt != nil {
		for h := range s.attempt.pending {
			s.fleet.Retire(h.Agent)
		}
		clear(s.attempt.pending)
	}
}

// interruptedOr returns err, unless the job was interrupted. Then an instance's
// last words are still shown: where it stopped, or why it could not save.
func (s *supervisor) interruptedOr(err error) error {
	if s.interruption == nil {
		return err
	}
	if a := s.attempt; a != nil && len(a.failures) > 0 {
		switch cause := a.cause(s.console); {
		case cause.Kind == fault.Peer:
		case cause.Code == s.interruption.Code && cause.Message == "": // a scheduler may signal the instances too
		case cause.What == "":
			s.Log.Info().Msg(cause.Message)
		default:
			s.Log.Warn().Msg(cause.Headline())
		}
	}
	return &s.interruption.Error
}

// outputFailed ends the job quietly if its reader has gone, as SIGPIPE would.
func (s *supervisor) outputFailed(err error) {
	if errors.Is(err, syscall.EPIPE) {
		s.interrupt(128+int(syscall.SIGPIPE), "")
	} else {
		s.interrupt(1, "cannot keep the job's output: "+err.Error())
	}
}

// suspend is Ctrl-Z: it stops the instances, then this process, and goes on after fg or bg.
func (s *supervisor) suspend() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	var wg sync.WaitGroup
	for _, h := range s.hosts {
		wg.Go(func() { _, _ = h.Control.Call(ctx, control.Signal{Signal: syscall.SIGSTOP}) })
	}
	wg.Wait()
	if s.running() {
		for _, in := range s.attempt.instances {
			in.vitals.Suspended = true // until the next pulse
		}
		s.publish()
		s.status.Flush()
	}
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		select {
		case <-continued:
		case <-time.After(time.Second): // process 1 of a container cannot stop itself
		}
	}
	s.broadcast(control.Signal{Signal: syscall.SIGCONT})
}
