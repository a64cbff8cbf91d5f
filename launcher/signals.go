package launcher

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
)

func (l *loop) signalled(sig syscall.Signal, final bool) {
	switch {
	case isEnding(sig):
		l.step(supervisor.Interrupted{Signal: sig, Final: final})
	case sig == syscall.SIGUSR1 || sig == syscall.SIGUSR2:
		l.broadcast(sig)
	case sig == syscall.SIGWINCH:
		l.console.Resized()
	case sig == syscall.SIGTSTP:
		l.suspend()
	}
}

func (l *loop) broadcast(sig syscall.Signal) {
	for _, a := range l.live {
		a.Control.Notify(control.Signal{Signal: sig})
	}
}

// suspend is Ctrl-Z: it stops the instances, then this process, and goes on after fg or bg.
func (l *loop) suspend() {
	ctx, cancel := context.WithTimeout(l.ctx, time.Second)
	defer cancel()
	var wg sync.WaitGroup
	for _, a := range l.live {
		wg.Go(func() { _, _ = a.Control.Call(ctx, control.Signal{Signal: syscall.SIGSTOP}) })
	}
	wg.Wait()
	status := l.machine.Status(l.about)
	for i, in := range status.Instances {
		if in.State != "exited" {
			status.Instances[i].State = "suspended"
		}
	}
	l.status.Publish(status)
	l.status.Flush()
	suspendSelf()
	l.broadcast(syscall.SIGCONT)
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
