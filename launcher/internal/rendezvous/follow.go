package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/console"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
	"github.com/polaunch/polaunch/launcher/internal/remote"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Follower is a node that the leader has taken in.
type Follower struct {
	// Via is the address at which the others reach this node.
	Via netip.Addr
	// Program takes the place of the leader's: nothing that comes over the network is run.
	Program control.Program
	Console *console.Console

	rendezvous Rendezvous
	leader     *wire.Peer
	calls      chan wire.Message

	job    control.Settings
	agent  *remote.Conn // or nil
	agents int          // so far
	output *wire.Peer
}

// Follow stands between the leader and this node's agents, until the job ends.
// Signals go to the agent. With none, one that would end a job ends this node.
func (f *Follower) Follow(ctx context.Context, signals <-chan syscall.Signal) (control.Outcome, error) {
	defer f.leader.Close()
	defer f.endAgent()
	for {
		var agentGone <-chan struct{}
		if f.agent != nil {
			agentGone = f.agent.Done()
		}
		select {
		case m := <-f.calls:
			if outcome, ok := m.Body.(control.Outcome); ok {
				return outcome, nil
			}
			f.serve(ctx, m)
		case sig := <-signals:
			if f.output != nil {
				f.agent.Signal(sig)
			} else if sig != syscall.SIGUSR1 && sig != syscall.SIGUSR2 {
				return failure.StoppedBy(sig), nil
			}
		case <-agentGone:
			if err := f.reportAgent(ctx); err != nil {
				return control.Outcome{}, err
			}
		case <-f.leader.Done():
			if len(f.calls) == 0 {
				return control.Outcome{}, fmt.Errorf("the connection to node 0 at %s has ended", f.rendezvous.Endpoint)
			}
		case <-ctx.Done():
			return control.Outcome{}, context.Cause(ctx)
		}
	}
}

func (f *Follower) serve(ctx context.Context, m wire.Message) {
	// An agent that is frozen must not keep the leader's next word from this node.
	ctx, cancel := context.WithTimeout(ctx, control.ReachTimeout)
	defer cancel()
	switch body := m.Body.(type) {
	case control.Boot:
		m.Reply(f.explain(f.boot(ctx, body)))
	case control.Bind:
		m.Reply(f.explain(f.bind(ctx, body)))
	case control.EndAgent:
		if m.Reply(nil, nil); body.Number == f.agents {
			f.endAgent()
		}
	}
}

func (f *Follower) explain(reply any, err error) (any, error) {
	if f.agent != nil && (errors.Is(err, wire.ErrClosed) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, context.DeadlineExceeded)) {
		err = fault.Errorf(fault.Recoverable, "%s", f.agent.Why())
	}
	return reply, err
}

func (f *Follower) boot(ctx context.Context, boot control.Boot) (greeting control.Greeting, err error) {
	f.endAgent()
	own := f.Program
	if f.agents++; boot.Builtin != own.Builtin || own.Builtin && boot.Commands[0].Args[0] != own.Commands[0].Args[0] {
		return greeting, fault.Inputf("it was started with another command than node 0")
	}
	if own.Builtin { // whose further arguments the leader has prepared
		own.Commands = boot.Commands
	}
	if f.job.Job == "" {
		if err := f.Console.OpenLogs(boot.Job, f.rendezvous.Log); err != nil {
			return greeting, err
		}
	}
	own.NameNetwork = boot.NameNetwork
	f.job, boot.Program = boot.Settings, own
	if f.agent, err = remote.Local(func(m wire.Message) { f.leader.Notify(m.Body) }); err != nil {
		return greeting, err
	}
	greeting, err = wire.Expect[control.Greeting](f.agent.Call(ctx, boot))
	greeting.Via = f.Via
	return greeting, err
}

// bind also connects the agent to this node's console.
func (f *Follower) bind(ctx context.Context, bind control.Bind) (bound control.Bound, err error) {
	if f.agent == nil {
		return bound, fault.Errorf(fault.Recoverable, "its agent has ended")
	}
	if bound, err = wire.Expect[control.Bound](f.agent.Call(ctx, bind)); err != nil {
		return bound, err
	}
	f.job.Encrypt = bind.Encrypt
	stream, err := wire.Dial(ctx, bound.NATS, f.job.Credentials(), control.LinkOutput)
	if err != nil {
		return bound, err
	}
	f.output = wire.NewPeer(stream, f.Console.Serve)
	_, err = f.output.Call(ctx, control.Attach{})
	return bound, err
}

// reportAgent tells the leader that the agent has ended. With no answer, the leader is out of reach.
func (f *Follower) reportAgent(ctx context.Context) error {
	why := f.agent.Why()
	f.endAgent()
	ctx, cancel := context.WithTimeout(ctx, exitTimeout)
	defer cancel()
	if _, err := f.leader.Call(ctx, control.EndAgent{Number: f.agents, Why: why}); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("this node has left the job: node 0 at %s does not answer", f.rendezvous.Endpoint)
	}
	return nil
}

func (f *Follower) endAgent() {
	if f.agent != nil {
		f.agent.Close()
	}
	if f.output != nil {
		f.output.Close()
	}
	f.agent, f.output = nil, nil
}
