package rendezvous

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/remote"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// exitTimeout is longer than a node takes to end its agent.
const exitTimeout = 5 * time.Second

// Node is a polaunch that has come to the leader. It outlasts its agents.
type Node struct {
	control.Arrival
	link  *wire.Peer // nil for the leader itself
	agent atomic.Pointer[agentLink]
}

func (n *Node) gone() bool {
	if n.link == nil {
		return false
	}
	select {
	case <-n.link.Done():
		return true
	default:
		return false
	}
}

// open gives the way to a new agent on the node, which takes the place of any other.
func (n *Node) open() (*remote.Conn, error) {
	switch {
	case n.link == nil:
		return remote.Local(nil)
	case n.gone():
		return nil, errGone
	}
	next := &agentLink{Peer: n.link, number: 1}
	next.ctx, next.end = context.WithCancelCause(context.Background())
	if last := n.agent.Swap(next); last != nil {
		next.number = last.number + 1
	}
	go func() {
		select {
		case <-n.link.Done():
			next.end(errGone)
		case <-next.Done():
		}
	}()
	return &remote.Conn{Link: next, Inherits: true, Console: true}, nil
}

func (n *Node) agentEnded(e control.EndAgent) {
	if a := n.agent.Load(); a != nil && a.number == e.Number {
		a.end(errors.New(e.Why))
	}
}

var errGone = errors.New("the connection to its polaunch has ended")

// agentLink is the part of a node's link that belongs to one of its agents.
type agentLink struct {
	*wire.Peer
	number int
	ctx    context.Context // ends with the agent
	end    context.CancelCauseFunc
}

func (a *agentLink) Done() <-chan struct{} { return a.ctx.Done() }

func (a *agentLink) Why() string {
	select {
	case <-a.Done():
		return context.Cause(a.ctx).Error()
	case <-time.After(2 * time.Second):
		return "the connection to its agent has ended"
	}
}

// Close leaves the waiting to [Leader.Finish].
func (a *agentLink) Close() { a.Notify(control.EndAgent{Number: a.number}) }

// Drop keeps a node whose agent has merely ended, since it can start another. Any other must arrive anew.
func (a *agentLink) Drop() {
	if a.ctx.Err() == nil {
		a.Peer.Close()
	}
}
