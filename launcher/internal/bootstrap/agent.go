package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/remote"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Agent is the launcher's handle on one agent process. A host whose agent is
// started again gets a new one.
type Agent struct {
	Host hosts.Host
	Err  error // why it did not come up
	control.HostInfo
	control.Bound
	Addr    netip.Addr
	Control *wire.Peer

	conn  *remote.Conn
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
func (a *Agent) Local() bool { return a.conn != nil && a.conn.Child }

// Busy reports whether the agent is known to be merely waiting for a CPU.
func (a *Agent) Busy() bool { return a.Local() && proc.Busy(a.PID) }

func (a *Agent) explain(err error) error {
	if errors.Is(err, wire.ErrClosed) {
		return fault.Errorf(fault.Recoverable, "%s", a.Why())
	}
	return err
}

// deathDelay is how long after its ports have closed an agent's end is known.
const deathDelay = time.Second

// explainDial tells an agent that has just died from one behind a firewall.
func (a *Agent) explainDial(ctx context.Context, err error) error {
	if firstToDie(ctx, []*Agent{a}) != nil {
		return a.Err
	}
	return cmp.Or(context.Cause(ctx), fmt.Errorf("cannot connect to its agent: %w; %s", err, control.PortAdvice))
}

// firstToDie looks for an agent whose end is behind an error, which may have shown on another host.
func firstToDie(ctx context.Context, agents []*Agent) error {
	ctx, cancel := context.WithTimeout(ctx, deathDelay)
	defer cancel()
	dead := make(chan *Agent, len(agents))
	for _, a := range agents {
		if a.conn != nil {
			go func() {
				select {
				case <-a.conn.Done():
					dead <- a
				case <-ctx.Done():
				}
			}()
		}
	}
	select {
	case a := <-dead:
		a.Err = a.explain(wire.ErrClosed)
		return fmt.Errorf("host %s: %w", a.Host.Name, a.Err)
	case <-ctx.Done():
		return nil
	}
}

func (a *Agent) closeLinks() {
	for _, link := range a.links {
		link.Close()
	}
}
