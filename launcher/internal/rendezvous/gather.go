package rendezvous

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// Gather waits for the other nodes, and gives all their ranks. Even with an error,
// those that have come wait for [Leader.Finish].
func (l *Leader) Gather(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, l.Timeout, fmt.Errorf("%v have passed", l.Timeout))
	defer cancel()
	otherLeader := make(chan error, 1)
	go l.findOtherLeader(ctx, otherLeader)
	notice := time.NewTimer(noticeInterval)
	defer notice.Stop()
	var lastCall <-chan time.Time
	for enough := l.Arrival.Nodes; ; {
		came, missing := l.count(enough)
		if came >= enough {
			l.Admit(l.Arrival.MinNodes > 0)
			return nil
		}
		if l.Arrival.MinNodes > 0 && came >= l.Arrival.MinNodes && lastCall == nil {
			l.Log.Info().Msgf("%s; starting in %v, or when all have", missing, l.LastCall.Round(time.Millisecond))
			lastCall = time.After(l.LastCall)
		}
		select {
		case <-l.arrived:
		case <-lastCall:
			enough = l.Arrival.MinNodes
		case err := <-otherLeader:
			return err
		case <-notice.C:
			l.Log.Warn().Msgf("still waiting at %s: %s", l.Endpoint, missing)
			notice.Reset(6 * noticeInterval)
		case <-ctx.Done():
			return fmt.Errorf("%s, and %w", missing, context.Cause(ctx))
		}
	}
}

// count ends the gathering if enough nodes have come.
func (l *Leader) count(enough int) (came int, missing string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.nodes = slices.DeleteFunc(l.nodes, (*Node).gone); len(l.nodes) >= enough {
		l.nodes, l.gathered = l.number(l.nodes), true
		for rank, node := range l.nodes {
			l.first = append(l.first, Host(rank, node.Instances))
		}
	}
	return len(l.nodes), l.missing(l.nodes)
}

// findOtherLeader tries an endpoint that is not this node's own. That may be a service that leads
// here, or else another node that leads too, for which this one would wait in vain.
func (r Rendezvous) findOtherLeader(ctx context.Context, otherLeader chan<- error) {
	for host, _, _ := net.SplitHostPort(r.Endpoint); ctx.Err() == nil && !ownsName(ctx, host); time.Sleep(time.Second) {
		leader, err := r.arrive(ctx)
		if err == nil {
			leader.Close()
			return
		}
		if fault.KindOf(err) == fault.Input {
			otherLeader <- err
			return
		}
	}
}

func (r Rendezvous) check(node control.Arrival, others Nodes) error {
	own := r.Arrival
	switch {
	case node.Release != own.Release:
		return fault.Inputf("polaunch is %s on this node but %s on node 0", node.Release, own.Release)
	case node.ID != own.ID:
		return fault.Inputf("--rdzv-id is %q on this node but %q on node 0", node.ID, own.ID)
	case size(node) != size(own):
		return fault.Inputf("--nnodes is %s on this node but %s on node 0", size(node), size(own))
	case !r.Dynamic && node.Rank >= own.Nodes:
		return fault.Inputf("--node-rank %d is not below --nnodes %d", node.Rank, own.Nodes)
	case !r.Dynamic && node.Rank >= 0 && others.index(node.Rank) >= 0:
		return fault.Inputf("two nodes have --node-rank %d", node.Rank)
	case node.Leads:
		return fault.Inputf("two nodes lead the job; give is_host=1 or --node-rank 0 to one alone")
	}
	return nil
}

func (nodes Nodes) index(rank int) int {
	return slices.IndexFunc(nodes, func(n *Node) bool { return n.Rank == rank && !n.gone() })
}

func (r Rendezvous) missing(nodes Nodes) string {
	text := fmt.Sprintf("%d of %d nodes have come", len(nodes), r.Arrival.Nodes)
	if r.Dynamic || r.Arrival.Rank < 0 {
		return text
	}
	var ranks []int
	for rank := range r.Arrival.Nodes {
		if nodes.index(rank) < 0 {
			ranks = append(ranks, rank)
		}
	}
	return text + " (not --node-rank " + plural.Ranges(ranks) + ")"
}

// number gives the free ranks to the nodes that have none, in order of arrival.
func (r Rendezvous) number(nodes Nodes) Nodes {
	given := map[int]bool{}
	for _, n := range nodes {
		if n.Rank >= 0 && given[n.Rank] {
			r.Log.Debug().Msgf("two nodes have --node-rank %d, so all are numbered in order of arrival", n.Rank)
			return nodes
		}
		given[n.Rank] = true
	}
	free := 0
	for _, n := range nodes {
		for ; n.Rank < 0; free++ {
			if !given[free] {
				n.Rank = free
			}
		}
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return a.Rank - b.Rank })
	return nodes
}

func size(a control.Arrival) string {
	return strings.TrimPrefix(fmt.Sprint(a.MinNodes, ":", a.Nodes), "0:")
}
