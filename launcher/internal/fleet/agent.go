package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/launch/hosts"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/reach"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Agent is the launcher's handle on one agent process. A host whose agent is
// started again gets a new one.
type Agent struct {
	Host hosts.Host
	Err  error // why it did not come up
	control.Greeting
	control.Bound
	Addr    netip.Addr
	Control *wire.Peer

	conn  *reach.Conn
	links []*wire.Peer
}

// Wait returns when the agent has gone.
func (a *Agent) Wait() {
	select {
	case <-a.Control.Done():
	case <-a.conn.Done():
	}
}

// Why says why the agent has gone. It may take a moment to find out.
func (a *Agent) Why() string { return a.conn.Why() }

// Local reports whether the agent is a descendant of the launcher.
func (a *Agent) Local() bool { return a.conn.Child }

// Busy reports whether the agent is known to be merely waiting for a CPU.
func (a *Agent) Busy() bool { return a.Local() && proc.Busy(a.PID) }

func (a *Agent) explain(err error) error {
	if errors.Is(err, wire.ErrClosed) {
		return fault.Errorf(fault.Recoverable, "%s", a.conn.Why())
	}
	return err
}

// explainDial tells an agent that has just died from one behind a firewall.
func (a *Agent) explainDial(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-a.conn.Done():
		return a.explain(wire.ErrClosed)
	case <-time.After(time.Second):
		return fmt.Errorf("cannot connect to its agent: %w; %s", err, control.PortAdvice)
	}
}

func (a *Agent) closeLinks() {
	for _, link := range a.links {
		link.Close()
	}
}
