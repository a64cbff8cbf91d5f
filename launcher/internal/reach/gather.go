package reach

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/phrase"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Node is a polaunch that has come to node 0.
type Node struct {
	control.Arrival
	Conn *Conn
}

// Nodes are those of a job besides node 0.
type Nodes []Node

// Gather waits for all other nodes, and returns them in the order of their
// numbers. It closes the listener. Even with an error, the nodes that it returns
// are waiting for [Nodes.Dismiss].
func (r Rendezvous) Gather(ctx context.Context, listener net.Listener) (Nodes, error) {
	defer listener.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, rendezvousTimeout, fmt.Errorf("%v have passed", rendezvousTimeout))
	defer cancel()
	arrivals := make(chan wire.Message)
	go r.accept(ctx, tls.NewListener(listener, r.Token.TLS()), arrivals)

	var nodes Nodes
	notice := time.NewTimer(noticeInterval)
	defer notice.Stop()
	for len(nodes) < r.Arrival.Nodes-1 {
		select {
		case m := <-arrivals:
			nodes = slices.DeleteFunc(nodes, Node.gone)
			node := Node{m.Body.(control.Arrival), &Conn{Peer: m.Peer(), Inherits: true}}
			err := r.check(node, nodes)
			if m.Reply(nil, err); err == nil {
				nodes = append(nodes, node)
			} else {
				r.Log.Warn().Msgf("turned a node away: %v", err)
			}
		case <-notice.C:
			r.Log.Warn().Msgf("still waiting at %s: %s", r.Endpoint, r.missing(nodes))
			notice.Reset(6 * noticeInterval)
		case <-ctx.Done():
			return nodes, fmt.Errorf("%s, and %w", r.missing(nodes), context.Cause(ctx))
		}
	}
	return nodes.numbered(), nil
}

func (r Rendezvous) accept(ctx context.Context, listener net.Listener, arrivals chan<- wire.Message) {
	var warn sync.Once
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			handshake, cancel := context.WithTimeout(ctx, control.ReachTimeout)
			defer cancel()
			if conn.(*tls.Conn).HandshakeContext(handshake) != nil {
				_ = conn.Close()
				warn.Do(func() { r.Log.Warn().Msgf("refused %v, which lacks this job's POLAUNCH_TOKEN", conn.RemoteAddr()) })
				return
			}
			wire.NewPeer(conn, func(m wire.Message) {
				if _, ok := m.Body.(control.Arrival); ok {
					select {
					case arrivals <- m:
					case <-ctx.Done():
						m.Reply(nil, fault.Inputf("the job at %s has all its nodes already", r.Endpoint))
					}
				}
			})
		}()
	}
}

func (n Node) gone() bool {
	select {
	case <-n.Conn.Done():
		return true
	default:
		return false
	}
}

func (r Rendezvous) check(node Node, others Nodes) error {
	own := r.Arrival
	switch {
	case node.Release != own.Release:
		return fault.Inputf("polaunch is %s on this node but %s on node 0", node.Release, own.Release)
	case node.ID != own.ID:
		return fault.Inputf("--rdzv-id is %q on this node but %q on node 0", node.ID, own.ID)
	case node.Nodes != own.Nodes:
		return fault.Inputf("--nnodes is %d on this node but %d on node 0", node.Nodes, own.Nodes)
	case node.Rank >= own.Nodes:
		return fault.Inputf("--node-rank %d is not below --nnodes %d", node.Rank, own.Nodes)
	case node.Rank > 0 && others.index(node.Rank) >= 0:
		return fault.Inputf("two nodes have --node-rank %d", node.Rank)
	}
	return nil
}

func (nodes Nodes) index(rank int) int {
	return slices.IndexFunc(nodes, func(n Node) bool { return n.Rank == rank })
}

func (r Rendezvous) missing(nodes Nodes) string {
	text := fmt.Sprintf("%d of %d nodes have come", len(nodes)+1, r.Arrival.Nodes)
	if r.Arrival.Rank < 0 {
		return text
	}
	var ranks []int
	for rank := 1; rank < r.Arrival.Nodes; rank++ {
		if nodes.index(rank) < 0 {
			ranks = append(ranks, rank)
		}
	}
	return text + " (not --node-rank " + phrase.Ranges(ranks) + ")"
}

// numbered gives the free numbers to the nodes that have none, in order of arrival.
func (nodes Nodes) numbered() Nodes {
	for rank := 1; rank <= len(nodes); rank++ {
		if nodes.index(rank) < 0 {
			nodes[nodes.index(-1)].Rank = rank
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return a.Rank - b.Rank })
	return nodes
}

// Dismiss tells the nodes how the job has ended, so that all exit with one code.
// A node answers by hanging up, once its agent is gone.
func (nodes Nodes) Dismiss(verdict control.Verdict) {
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, node := range nodes {
		wg.Go(func() {
			_, _ = node.Conn.Call(ctx, verdict)
			node.Conn.Close()
		})
	}
	wg.Wait()
}
