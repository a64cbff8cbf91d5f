package reach

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Attend is the life of a node other than node 0. It starts an agent and stands
// between it and node 0, putting its own program in the place of node 0's: nothing
// that comes over the network is run. Signals go to the agent. Via, if valid, is
// the address at which the others reach this node.
func (r Rendezvous) Attend(ctx context.Context, conn net.Conn, own control.Program, via netip.Addr, signals <-chan os.Signal) (control.Verdict, error) {
	calls := make(chan wire.Message, 4) // Boot, Bind and Verdict
	leader := wire.NewPeer(conn, func(m wire.Message) { calls <- m })
	defer leader.Close()
	if _, err := leader.Call(ctx, r.Arrival); err != nil {
		return control.Verdict{}, fmt.Errorf("node 0 at %s: %w", r.Endpoint, err)
	}
	agent, err := Local(func(m wire.Message) { leader.Notify(m.Body) })
	if err != nil {
		return control.Verdict{}, err
	}
	defer agent.Close()
	if !via.IsValid() {
		via = address.Of(conn.LocalAddr())
	}
	r.Log.Info().Msgf("joined node 0 at %s, which shows the job's output", r.Endpoint)

	for {
		select {
		case m := <-calls:
			if verdict, ok := m.Body.(control.Verdict); ok {
				return verdict, nil
			}
			m.Reply(forward(ctx, agent, m.Body, own, via))
		case sig := <-signals:
			_ = agent.process.cmd.Process.Signal(sig)
		case <-agent.Done():
			return control.Verdict{}, errors.New("this node has left the job: " + agent.Why())
		case <-leader.Done():
			return control.Verdict{}, fmt.Errorf("the connection to node 0 at %s has ended", r.Endpoint)
		case <-ctx.Done():
			return control.Verdict{}, context.Cause(ctx)
		}
	}
}

func forward(ctx context.Context, agent *Conn, call any, own control.Program, via netip.Addr) (any, error) {
	boot, ok := call.(control.Boot)
	if !ok {
		reply, err := agent.Call(ctx, call)
		return reply.Body, err
	}
	if boot.Builtin != own.Builtin || own.Builtin && !slices.Equal(boot.Command, own.Command) {
		return nil, fault.Inputf("it was started with another command than node 0")
	}
	boot.Program = own
	greeting, err := wire.Ask[control.Greeting](ctx, agent.Peer, boot)
	greeting.Via = via
	return greeting, err
}
