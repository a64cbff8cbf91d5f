package launcher

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/secret"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/reach"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
)

// runNode is [Run] on one of several nodes that the user starts. Until the nodes
// have met there is nothing to clean up, so signals keep their usual effect.
func (j Job) runNode(ctx context.Context, config supervisor.Config, signals chan os.Signal) (err error) {
	if j.Rendezvous.Token == "" {
		return fault.Inputf("--nnodes %d needs the same secret in POLAUNCH_TOKEN on every node; make one with\n"+
			"  export POLAUNCH_TOKEN=$(openssl rand -hex 32)", j.Nodes)
	}
	if config.Addr, err = j.localAddr(ctx); err != nil {
		return fault.Inputf("--local-addr: %w", err)
	}
	r := reach.Rendezvous{
		Endpoint: j.Rendezvous.Endpoint, Token: secret.Secret(j.Rendezvous.Token), Log: j.Log,
		Arrival: control.Arrival{Release: version.Release, ID: j.Rendezvous.ID, Nodes: j.Nodes, Instances: j.InstancesPerHost, Rank: -1},
	}
	if j.Rendezvous.Rank != nil {
		r.Arrival.Rank = *j.Rendezvous.Rank
	}
	listener, conn, err := r.Meet(ctx)
	if err != nil {
		return err
	}
	if listener == nil {
		return attend(ctx, r, conn, config.Program, config.Addr, signals)
	}

	nodes, err := r.Gather(ctx, listener)
	config.Ended = func(outcome error) { nodes.Dismiss(verdictOf(outcome)) }
	list := []hosts.Host{{Name: "node0", Slots: j.InstancesPerHost}}
	for _, node := range nodes {
		list = append(list, hosts.Host{Name: "node" + strconv.Itoa(node.Rank), Slots: node.Instances})
	}
	if err == nil {
		config.Plan, err = j.resolveNodes(list)
	}
	if err != nil {
		config.Ended(err)
		return err
	}
	config.Open = func(_ context.Context, host hosts.Host) (*reach.Conn, error) {
		if rank := slices.IndexFunc(list, func(h hosts.Host) bool { return h.Name == host.Name }); rank > 0 {
			return nodes[rank-1].Conn, nil
		}
		return reach.Local(nil)
	}
	return supervise(ctx, config, signals)
}

// localAddr returns the address that the user has chosen for this node, if any.
func (j Job) localAddr(ctx context.Context) (none netip.Addr, err error) {
	name := j.Rendezvous.LocalAddr
	if name == "" {
		return none, nil
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return none, err
	}
	own, err := address.Observe()
	if addr, ok := address.FirstOwned(own, addrs...); ok || err != nil {
		return addr, err
	}
	if !slices.ContainsFunc(addrs, netip.Addr.IsLoopback) {
		return none, fmt.Errorf("no network interface of this node has the address %s", name)
	}
	// Many systems resolve their own name to 127.0.1.1.
	j.Log.Info().Msgf("--local-addr %s is a loopback address here, so the route to the other nodes decides", name)
	return none, nil
}

func attend(ctx context.Context, r reach.Rendezvous, conn net.Conn, own control.Program, via netip.Addr, signals chan os.Signal) error {
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2)
	verdict, err := r.Attend(ctx, conn, own, via, signals)
	if err != nil || verdict.Code == 0 {
		return err
	}
	return (*Error)(&verdict)
}

func verdictOf(outcome error) control.Verdict {
	if outcome == nil {
		return control.Verdict{}
	}
	if ended, ok := errors.AsType[*supervisor.Error](outcome); ok {
		return control.Verdict(*ended)
	}
	return control.Verdict{Code: control.Failure{Kind: fault.KindOf(outcome)}.ExitCode(), Report: outcome.Error()}
}
