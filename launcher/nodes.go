package launcher

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/secret"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/jobs"
	"github.com/polaunch/polaunch/launcher/internal/rendezvous"
)

// runNode runs a job on one of several nodes that the user starts.
func (s *session) runNode(ctx context.Context, j Job) error {
	if err := j.checkNodes(); err != nil {
		return err
	}
	if j.Rendezvous.Token == "" {
		return fault.Inputf("--nnodes %d needs the same secret in POLAUNCH_TOKEN on every node; make one with\n"+
			"  export POLAUNCH_TOKEN=$(openssl rand -hex 32)", j.Nodes)
	}
	type role struct {
		leader   *rendezvous.Leader
		follower *rendezvous.Follower
	}
	met := make(chan role, 1)
	err := s.interruptible(ctx, func(ctx context.Context) (err error) {
		var m role
		defer func() { met <- m }()
		r := j.rendezvous()
		r.Log, r.Waiting = s.log, s.started
		if j.Rendezvous.addr, err = s.localAddr(ctx, j.Rendezvous.LocalAddr); err != nil {
			return fault.Inputf("--local-addr: %w", err)
		}
		if m.leader, m.follower, err = r.Meet(ctx); m.leader != nil {
			err = m.leader.Gather(ctx)
		}
		return err
	})
	if len(met) == 0 {
		return err
	}
	switch m := <-met; {
	case err != nil:
		m.leader.Finish(outcomeOf(err))
		return err
	case m.follower != nil:
		return s.follow(ctx, j, m.follower)
	default:
		j.Rendezvous.nodes = m.leader.Hosts()
		return s.lead(ctx, j, m.leader)
	}
}

func (j *Job) rendezvous() rendezvous.Rendezvous {
	given := j.Rendezvous
	r := rendezvous.Rendezvous{
		Endpoint: given.Endpoint, Token: secret.Secret(given.Token), Lead: given.Lead, Dynamic: given.Dynamic,
		Timeout: cmp.Or(given.Timeout, defaultJoinTimeout), LastCall: cmp.Or(given.LastCall, defaultLastCall),
		Arrival: control.Arrival{Release: version.Release, ID: given.ID, MinNodes: j.MinNodes, Nodes: j.Nodes, Instances: j.InstancesPerHost, Rank: *cmp.Or(given.Rank, new(-1))},
	}
	if r.Lead == nil && given.Rank != nil && !given.Dynamic {
		r.Lead = new(*given.Rank == 0)
	}
	return r
}

// localAddr returns the address that the user has chosen for this node, if any.
func (s *session) localAddr(ctx context.Context, name string) (none netip.Addr, err error) {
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
	s.log.Info().Msgf("--local-addr %s is a loopback address here, so the route to the other nodes decides", name)
	return none, nil
}

// follow is the life of a node that does not lead.
func (s *session) follow(ctx context.Context, j Job, f *rendezvous.Follower) (err error) {
	if f.Program, err = j.program(); err != nil {
		return err
	}
	f.Console, f.Via = s.console, cmp.Or(j.Rendezvous.addr, f.Via)
	f.Publish = func(status jobs.Job) {
		s.about.Restarts, s.about.Snapshot, s.about.Instances = status.Restarts, status.Snapshot, status.Instances
		s.status.Publish(s.about)
	}
	requests, done := make(chan rendezvous.Request, cap(s.signals)), make(chan error, 1)
	go func() {
		outcome, err := f.Follow(ctx, requests)
		done <- cmp.Or(err, errorOf(outcome))
	}()
	for {
		r := rendezvous.Request{Signal: syscall.SIGTERM, Final: true}
		select {
		case err := <-done:
			return err
		case err := <-s.console.Failed:
			s.log.Warn().Msgf("cannot keep the job's output: %v", err)
		case received := <-s.signals:
			r.Signal, r.Final = signalOf(received)
		}
		switch s.interrupted = s.interrupted || isEnding(r.Signal); r.Signal {
		case syscall.SIGWINCH:
			s.console.Resized()
		case syscall.SIGTSTP:
			suspendSelf()
		case syscall.SIGPIPE:
		default:
			select {
			case requests <- r:
			default:
			}
		}
	}
}
