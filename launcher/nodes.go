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
	"syscall"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/launch"
	"github.com/polaunch/polaunch/internal/launch/hosts"
	"github.com/polaunch/polaunch/internal/secret"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/reach"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
)

// runNode runs a job on one of several nodes that the user starts. Until the nodes
// have met there is nothing to clean up, so signals keep their usual effect.
func runNode(ctx context.Context, j launch.Spec) error {
	if err := j.CheckNodes(); err != nil {
		return err
	}
	if j.Rendezvous.Token == "" {
		return fault.Inputf("--nnodes %d needs the same secret in POLAUNCH_TOKEN on every node; make one with\n"+
			"  export POLAUNCH_TOKEN=$(openssl rand -hex 32)", j.Nodes)
	}
	addr, err := localAddr(ctx, j)
	if err != nil {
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
		return attend(ctx, j, r, conn, addr)
	}
	return lead(ctx, j, r, listener, addr)
}

// lead is the life of node 0, which alone makes the plan.
func lead(ctx context.Context, j launch.Spec, r reach.Rendezvous, listener net.Listener, addr netip.Addr) error {
	nodes, err := r.Gather(ctx, listener)
	dismiss := func(outcome error) { nodes.Dismiss(verdictOf(outcome)) }
	j.Rendezvous.Met = []hosts.Host{launch.Node(0, j.InstancesPerHost)}
	conns := map[string]*reach.Conn{}
	for _, node := range nodes {
		host := launch.Node(node.Rank, node.Instances)
		j.Rendezvous.Met, conns[host.Name] = append(j.Rendezvous.Met, host), node.Conn
	}
	var config supervisor.Config
	if err == nil {
		config, err = configure(j)
	}
	if err != nil {
		dismiss(err)
		return err
	}
	config.Addr, config.Ended = addr, dismiss
	config.Open = func(_ context.Context, host hosts.Host) (*reach.Conn, error) {
		if conn := conns[host.Name]; conn != nil {
			return conn, nil
		}
		return reach.Local(nil)
	}
	return supervise(ctx, config)
}

// localAddr returns the address that the user has chosen for this node, if any.
func localAddr(ctx context.Context, j launch.Spec) (none netip.Addr, err error) {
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

// attend is the life of any other node.
func attend(ctx context.Context, j launch.Spec, r reach.Rendezvous, conn net.Conn, via netip.Addr) error {
	own, err := program(j)
	if err != nil {
		_ = conn.Close()
		return err
	}
	signals := make(chan os.Signal, 16)
	defer signal.Stop(signals)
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
	return control.Verdict{Code: fault.KindOf(outcome).ExitCode(), Report: outcome.Error()}
}
