package rendezvous

import (
	"context"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/console"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
	"github.com/polaunch/polaunch/launcher/internal/jobs"
	"github.com/polaunch/polaunch/launcher/internal/remote"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Follower is a node that a leader has taken in. In a job that allows for it, the node
// outlasts the leader: it keeps its agent, with the snapshots, and looks for another.
type Follower struct {
	// Via is the address at which the others reach this node.
	Via netip.Addr
	// Program takes the place of the leader's: nothing that comes over the network is run.
	Program control.Program
	Console *console.Console
	// Publish gets the job's status every second, with this node's instances alone.
	Publish func(jobs.Job)

	rendezvous Rendezvous
	leader     *leaderLink // or nil
	searching  bool
	found      chan *leaderLink
	orphaned   <-chan time.Time // once it has waited long enough for a leader

	job        control.Boot
	info       control.HostInfo
	agent      *remote.Conn // or nil
	agents     int          // that this leader has asked for
	output     *wire.Peer
	leaderLost chan struct{}

	signal  syscall.Signal   // that is ending this node
	overdue <-chan time.Time // once it has had the time to
}

// Request asks a follower to pass a signal on. Final says that it is meant for the whole job.
type Request struct {
	Signal syscall.Signal
	Final  bool
}

// Follow stands between the leader and this node's agents, until the job ends.
func (f *Follower) Follow(ctx context.Context, requests <-chan Request) (control.Outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer f.leave()
	defer f.endAgent()
	f.found, f.leaderLost = make(chan *leaderLink), make(chan struct{}, 1)
	polls, answers := time.NewTicker(time.Second), make(chan jobs.Job, 1)
	defer polls.Stop()
	for silent := time.Duration(0); ; {
		var err error
		select {
		case m := <-f.calls():
			if outcome, ok := m.Body.(control.Outcome); ok {
				return outcome, nil
			}
			err = f.serve(ctx, m)
		case r := <-requests:
			f.pass(r)
		case <-f.agentGone():
			err = f.reportAgent(ctx)
		case <-f.leaderGone():
			err = f.loseLeader(fmt.Errorf("the connection to node 0 at %s has ended", f.rendezvous.Endpoint))
		case <-f.leaderLost:
			f.startWaiting()
		case status := <-answers:
			silent, f.orphaned = 0, nil
			f.Publish(status)
		case <-polls.C:
			silent += time.Second
			f.poll(ctx, silent, answers)
		case next := <-f.found:
			if f.searching = false; next != nil {
				silent = 0
				f.change(next)
			}
		case <-f.orphaned:
			err = fmt.Errorf("node 0 has not come back to %s in %v", f.rendezvous.Endpoint, f.rendezvous.Timeout)
		case <-f.overdue:
			return failure.StoppedBy(f.signal), nil
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil && f.signal == 0 {
			return control.Outcome{}, err
		}
		if f.signal != 0 && (err != nil || f.output == nil || f.leader == nil) {
			return failure.StoppedBy(f.signal), nil
		}
	}
}

func (f *Follower) calls() <-chan wire.Message {
	if f.leader == nil {
		return nil
	}
	return f.leader.calls
}

// leaderGone lets the leader's last call come first.
func (f *Follower) leaderGone() <-chan struct{} {
	if f.leader == nil || len(f.leader.calls) > 0 {
		return nil
	}
	return f.leader.Done()
}

func (f *Follower) agentGone() <-chan struct{} {
	if f.agent == nil {
		return nil
	}
	return f.agent.Done()
}

// pass gives a signal to the agent, which tells the leader of one that ends a job.
func (f *Follower) pass(r Request) {
	if r.Signal != syscall.SIGUSR1 && r.Signal != syscall.SIGUSR2 && f.signal == 0 {
		f.signal, f.overdue = r.Signal, time.After(f.job.Grace+2*exitTimeout)
	}
	if r.Final && f.leader != nil {
		f.leader.Notify(control.Signal{Signal: r.Signal})
	} else if f.output != nil {
		f.agent.Signal(r.Signal)
	}
}

func (f *Follower) leave() {
	if f.leader != nil {
		f.leader.Close()
	}
	f.leader = nil
}

// loseLeader returns why, unless the node can wait for another.
func (f *Follower) loseLeader(why error) error {
	if len(f.calls()) > 0 {
		return nil
	}
	if f.leave(); !f.job.Rejoin {
		return why
	}
	if f.signal == 0 {
		f.rendezvous.Log.Warn().Msgf("%v; waiting up to %v for it to be started again, or for Ctrl-C", why, f.rendezvous.Timeout)
	}
	f.startWaiting()
	return nil
}

func (f *Follower) startWaiting() {
	if f.orphaned == nil {
		f.orphaned = time.After(f.rendezvous.Timeout)
	}
}

// poll asks the leader for the job's status, which is also its sign of life. While there is none, it tries the endpoint for another.
func (f *Follower) poll(ctx context.Context, silent time.Duration, answers chan<- jobs.Job) {
	if leader := f.leader; leader != nil && silent == time.Second {
		go func() {
			if status, err := wire.Ask[jobs.Job](ctx, leader.Peer, control.AskStatus{}); err == nil {
				answers <- status
			}
		}()
	}
	if !f.job.Rejoin || f.searching || f.leader != nil && silent <= f.job.HangTimeout {
		return
	}
	r := f.rendezvous
	f.searching, r.Arrival.Previous = true, new(f.job)
	go func() {
		trying, cancel := context.WithTimeout(ctx, control.ReachTimeout)
		defer cancel()
		next, _ := r.arrive(trying)
		select {
		case f.found <- next:
		case <-ctx.Done():
		}
	}()
}

func (f *Follower) change(next *leaderLink) {
	if old := f.leader; old != nil {
		if old.Process != next.Process {
			old.Notify(control.Superseded{})
		}
		time.AfterFunc(time.Second, old.Close)
	}
	f.leader, f.agents, f.orphaned = next, 0, nil
	f.rendezvous.Log.Info().Msgf("joined node 0 at %s again", f.rendezvous.Endpoint)
}
