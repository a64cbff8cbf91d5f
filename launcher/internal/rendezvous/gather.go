package rendezvous

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/fdlimit"
	"github.com/polaunch/polaunch/internal/phrase"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Nodes are those of a job, the leader among them.
type Nodes []*Node

// Gather waits for all other nodes, and returns them with this one in the order of their
// ranks. It closes the listener. Even with an error, the nodes wait for [Nodes.Dismiss].
func (r Rendezvous) Gather(ctx context.Context, listener net.Listener) (Nodes, error) {
	defer listener.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout, fmt.Errorf("%v have passed", r.Timeout))
	defer cancel()
	r.Arrival.Leads = rand.Text()
	arrivals, rival := make(chan arrival), make(chan error, 1)
	go r.accept(ctx, listener, arrivals)
	go r.findRival(ctx, rival)

	nodes := Nodes{{Arrival: r.Arrival}}
	notice := time.NewTimer(noticeInterval)
	defer notice.Stop()
	for len(nodes) < r.Arrival.Nodes {
		select {
		case a := <-arrivals:
			nodes = slices.DeleteFunc(nodes, (*Node).gone)
			err := r.check(a.node.Arrival, nodes)
			if a.call.Reply(nil, err); err == nil {
				nodes = append(nodes, a.node)
			} else {
				r.Log.Warn().Msgf("turned a node away: %v", err)
			}
		case err := <-rival:
			return nodes, err
		case <-notice.C:
			r.Log.Warn().Msgf("still waiting at %s: %s", r.Endpoint, r.missing(nodes))
			notice.Reset(6 * noticeInterval)
		case <-ctx.Done():
			return nodes, fmt.Errorf("%s, and %w", r.missing(nodes), context.Cause(ctx))
		}
	}
	return r.number(nodes), nil
}

// findRival tries an endpoint that is not this node's own. That may be a service that leads
// here, or else another node that leads too, for which this one would wait in vain.
func (r Rendezvous) findRival(ctx context.Context, rival chan<- error) {
	for host, _, _ := net.SplitHostPort(r.Endpoint); ctx.Err() == nil && !ownsName(ctx, host); time.Sleep(time.Second) {
		f, err := r.arrive(ctx)
		if err == nil {
			f.leader.Close()
			return
		}
		if fault.KindOf(err) == fault.Input {
			rival <- err
			return
		}
	}
}

type arrival struct {
	node *Node
	call wire.Message
}

func (r Rendezvous) accept(ctx context.Context, listener net.Listener, arrivals chan<- arrival) {
	var warn sync.Once
	var pending fdlimit.Pending
	for config := r.Token.TLS(); ctx.Err() == nil; {
		socket, err := listener.Accept()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // for a free descriptor
			continue
		}
		conn, done := tls.Server(socket, config), pending.Add(socket)
		go func() {
			defer done()
			handshake, cancel := context.WithTimeout(ctx, control.ReachTimeout)
			defer cancel()
			if conn.HandshakeContext(handshake) != nil {
				_ = conn.Close()
				warn.Do(func() { r.Log.Warn().Msgf("refused %v, which lacks this job's POLAUNCH_TOKEN", conn.RemoteAddr()) })
				return
			}
			node := &Node{}
			wire.NewPeer(conn, func(m wire.Message) { r.serve(ctx, node, m, arrivals) })
		}()
	}
}

func (r Rendezvous) serve(ctx context.Context, node *Node, m wire.Message, arrivals chan<- arrival) {
	switch body := m.Body.(type) {
	case control.EndAgent:
		node.agentEnded(body)
		m.Reply(nil, nil)
	case control.Arrival:
		if body.Leads == r.Arrival.Leads { // from findRival
			m.Reply(nil, nil)
			return
		}
		node.Arrival, node.link = body, m.Peer()
		select {
		case arrivals <- arrival{node, m}:
		case <-ctx.Done():
			m.Reply(nil, fault.Inputf("the job at %s has all its nodes already", r.Endpoint))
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
	case node.Nodes != own.Nodes:
		return fault.Inputf("--nnodes is %d on this node but %d on node 0", node.Nodes, own.Nodes)
	case !r.Dynamic && node.Rank >= own.Nodes:
		return fault.Inputf("--node-rank %d is not below --nnodes %d", node.Rank, own.Nodes)
	case !r.Dynamic && node.Rank >= 0 && others.index(node.Rank) >= 0:
		return fault.Inputf("two nodes have --node-rank %d", node.Rank)
	case node.Leads != "":
		return fault.Inputf("two nodes lead the job; give is_host=1 or --node-rank 0 to one alone")
	}
	return nil
}

func (nodes Nodes) index(rank int) int {
	return slices.IndexFunc(nodes, func(n *Node) bool { return n.Rank == rank })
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
	return text + " (not --node-rank " + phrase.Ranges(ranks) + ")"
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

// Dismiss tells the nodes how the job has ended, so that all exit with one code.
// A node answers by hanging up, once its agent is gone.
func (nodes Nodes) Dismiss(outcome control.Outcome) {
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, node := range nodes {
		if node.link != nil {
			wg.Go(func() {
				_, _ = node.link.Call(ctx, outcome)
				node.link.Close()
			})
		}
	}
	wg.Wait()
}
