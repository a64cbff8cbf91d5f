package worker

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

// requests is what signals have asked of this instance. Signals reach instances at different
// steps, so nothing acts on these until the instances have exchanged them.
type requests struct {
	stop atomic.Int32 // the number of the last signal that asked for it, or 0
	// saves counts SIGUSR1, so that one signal is one checkpoint however unevenly it arrives.
	saves atomic.Int64
	// orderly is set once there may be state worth saving. Until then a stop cancels
	// the context, as a second Ctrl-C always does.
	orderly atomic.Bool
	close   func()

	firstStop time.Time // for receive alone
}

func watchSignals(ctx context.Context) (context.Context, *requests) {
	ctx, cancel := context.WithCancel(ctx)
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1)
	r := &requests{close: func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}}
	go func() {
		for received := range signals {
			if r.receive(received.(syscall.Signal), time.Now()) {
				cancel()
			}
		}
	}()
	return ctx, r
}

// echoTime is how long a repeated SIGINT counts as the same one: timeout(1) signals a process and then its group.
const echoTime = 200 * time.Millisecond

// receive notes a signal, and reports whether to end at once.
func (r *requests) receive(received syscall.Signal, now time.Time) bool {
	if received == syscall.SIGUSR1 {
		r.saves.Add(1)
		return false
	}
	if r.stop.Swap(int32(received)) == 0 {
		r.firstStop = now
	}
	return !r.orderly.Load() || received == syscall.SIGINT && now.Sub(r.firstStop) > echoTime
}

// explain gives the signal's exit code to the error of work that a signal has cancelled.
func (r *requests) explain(err error) error {
	if received := syscall.Signal(r.stop.Load()); received != 0 && errors.Is(err, context.Canceled) {
		return &fault.Stopped{Signal: received, Err: fmt.Errorf("stopped by a signal, without saving: %w", err)}
	}
	return err
}
