package fleet

import (
	"errors"
	"net/netip"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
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
		return errors.New(a.conn.Why())
	}
	return err
}

func (a *Agent) closeLinks() {
	for _, link := range a.links {
		link.Close()
	}
}
