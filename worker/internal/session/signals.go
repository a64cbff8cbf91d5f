package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
)

// Signals is what signals have asked of this instance. Signals reach instances at different
// steps, so nothing acts on these until the instances have exchanged them.
type Signals struct {
	Stop atomic.Int32 // the number of the last signal that asked for it, or 0
	// Saves counts SIGUSR1, so that one signal is one checkpoint however unevenly it arrives.
	Saves atomic.Int64
	// Orderly is set once there may be state worth saving. Until then a stop cancels
	// the context, as a second Ctrl-C always does.
	Orderly atomic.Bool

	firstStop time.Time // for receive alone
}

// WatchSignals runs work with SIGINT, SIGTERM and SIGUSR1 handled. If a signal cancels it, the error has that signal's exit code.
func WatchSignals(ctx context.Context, work func(context.Context, *Signals) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, signals := &Signals{}, make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1)
	defer close(signals)
	defer signal.Stop(signals)
	go func() {
		for received := range signals {
			if s.receive(received.(syscall.Signal), time.Now()) {
				cancel()
			}
		}
	}()
	err := work(ctx, s)
	if received := syscall.Signal(s.Stop.Load()); received != 0 && errors.Is(err, context.Canceled) {
		return &fault.Stopped{Signal: received, Err: fmt.Errorf("stopped by a signal, without saving: %w", err)}
	}
	return err
}

// repeatWindow is how long a repeated SIGINT counts as the same one: timeout(1) signals a process and then its group.
const repeatWindow = 200 * time.Millisecond

// receive notes a signal, and reports whether to end at once.
func (s *Signals) receive(received syscall.Signal, now time.Time) bool {
	if received == syscall.SIGUSR1 {
		s.Saves.Add(1)
		return false
	}
	if s.Stop.Swap(int32(received)) == 0 {
		s.firstStop = now
	}
	return !s.Orderly.Load() || received == syscall.SIGINT && now.Sub(s.firstStop) > repeatWindow
}
