package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/remote"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// serve carries out the leader's calls to this node's agent.
func (f *Follower) serve(ctx context.Context, m wire.Message) error {
	// An agent that is frozen must not keep the leader's next word from this node.
	ctx, cancel := context.WithTimeout(ctx, control.ReachTimeout)
	defer cancel()
	switch body := m.Body.(type) {
	case control.Boot:
		m.Reply(f.explain(f.boot(ctx, body)))
	case control.Bind:
		m.Reply(f.explain(f.bind(ctx, body)))
	case control.EndAgent:
		m.Reply(nil, nil)
		if body.Number == f.agents {
			f.endAgent()
		}
	case control.Leaving:
		return f.loseLeader(errors.New("node 0 has been stopped"))
	}
	return nil
}

func (f *Follower) explain(reply any, err error) (any, error) {
	if f.agent != nil && (errors.Is(err, wire.ErrClosed) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, context.DeadlineExceeded)) {
		err = fault.Errorf(fault.Recoverable, "%s", f.agent.Why())
	}
	return reply, err
}

// boot starts an agent, unless a new leader goes on with the job of one that is there.
func (f *Follower) boot(ctx context.Context, boot control.Boot) (info control.HostInfo, err error) {
	if f.agents++; f.agents == 1 && f.agent != nil && boot.Job == f.job.Job {
		return f.info, nil
	}
	f.endAgent()
	own := f.Program
	if boot.Builtin != own.Builtin || own.Builtin && boot.Commands[0].Args[0] != own.Commands[0].Args[0] {
		return info, fault.Inputf("it was started with another command than node 0")
	}
	if own.Builtin { // whose further arguments the leader has prepared
		own.Commands = boot.Commands
	}
	if f.job.Job != boot.Job {
		if err := f.Console.OpenLogs(boot.Job, f.rendezvous.Log); err != nil {
			return info, err
		}
	}
	f.job = control.Boot{Settings: boot.Settings, Origin: boot.Origin}
	own.NameNetwork = boot.NameNetwork
	if own.Builtin {
		f.job.Commands = own.Commands
	}
	boot.Program = own
	leader := f.leader
	f.agent, err = remote.Local(func(m wire.Message) {
		if _, leaderLost := m.Body.(control.LeaderLost); !leaderLost {
			leader.Notify(m.Body)
		} else if len(f.leaderLost) == 0 {
			f.leaderLost <- struct{}{}
		}
	})
	if err != nil {
		return info, err
	}
	f.info, err = wire.Expect[control.HostInfo](f.agent.Call(ctx, boot))
	f.info.Via = f.Via
	return f.info, err
}

// bind also connects the agent to this node's console.
func (f *Follower) bind(ctx context.Context, bind control.Bind) (bound control.Bound, err error) {
	if f.agent == nil {
		return bound, fault.Errorf(fault.Recoverable, "its agent has ended")
	}
	if bound, err = wire.Expect[control.Bound](f.agent.Call(ctx, bind)); err != nil {
		return bound, err
	}
	stream, err := wire.Dial(ctx, bound.NATS, wire.Credentials{Secret: f.job.Secret, TLS: bind.Encrypt}, control.LinkOutput)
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
	if f.leader == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, exitTimeout)
	defer cancel()
	if _, err := f.leader.Call(ctx, control.EndAgent{Number: f.agents, Why: why}); errors.Is(err, context.DeadlineExceeded) {
		return f.loseLeader(fmt.Errorf("this node has left the job: node 0 at %s does not answer", f.rendezvous.Endpoint))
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
