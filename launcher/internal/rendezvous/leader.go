package rendezvous

import (
	"context"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/fdlimit"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/jobs"
	"github.com/polaunch/polaunch/launcher/internal/remote"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Nodes are those of a job, the leader among them.
type Nodes []*Node

// Leader is the node that the others come to. It is safe for concurrent use.
type Leader struct {
	Rendezvous
	// Events delivers, once the nodes are gathered, the [hosts.Host] of each that comes later,
	// and a node's [control.Signal] to stop the job, or its [control.Superseded].
	Events  chan any
	arrived chan struct{}

	mu       sync.Mutex
	listener net.Listener // or nil
	nodes    Nodes        // by rank, once gathered
	gathered bool
	first    []hosts.Host
	status   jobs.Job
}

func init() { gob.Register(jobs.Job{}) }

func newLeader(r Rendezvous, listener net.Listener) *Leader {
	r.Arrival.Leads = true
	l := &Leader{Rendezvous: r, Events: make(chan any, 2*r.Arrival.Nodes), arrived: make(chan struct{}, 1), listener: listener}
	l.nodes = Nodes{{Arrival: r.Arrival}}
	go l.accept(listener)
	return l
}

// Host is the host that stands for the node of this rank.
func Host(rank, instances int) hosts.Host {
	return hosts.Host{Name: "node" + strconv.Itoa(rank), Slots: instances}
}

// Hosts lists the nodes that were gathered.
func (l *Leader) Hosts() []hosts.Host { return l.first }

// Previous returns the job that the other nodes were running under a leader with this command line, if any.
func (l *Leader) Previous(digest string) *control.Boot {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, node := range l.nodes {
		if node.Previous != nil && node.Previous.CommandDigest == digest {
			return node.Previous
		}
	}
	return nil
}

// Open gives the way to a new agent on a node.
func (l *Leader) Open(_ context.Context, host hosts.Host) (*remote.Conn, error) {
	return l.node(host.Name).open()
}

func (l *Leader) node(host string) *Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	rank, _ := strconv.Atoi(strings.TrimPrefix(host, "node"))
	return l.nodes[rank]
}

// Reject frees the place of a node whose agent did not come up. The node exits with the
// error, unless that is recoverable: then it may arrive anew.
func (l *Leader) Reject(host string, err error) {
	node, kind := l.node(host), fault.KindOf(err)
	if node.agent.Load() == nil { // another has the place by now
		return
	}
	go func() {
		defer node.link.Close()
		ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
		defer cancel()
		if kind != fault.Recoverable {
			_, _ = node.link.Call(ctx, control.Outcome{Code: kind.ExitCode(), Report: "the job goes on without this node: " + err.Error()})
		}
	}()
}

// Admit opens or closes the endpoint. A job of a fixed size leaves the port to its program while that runs.
func (l *Leader) Admit(on bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	if on && l.listener == nil {
		_, port, _ := net.SplitHostPort(l.Endpoint)
		if l.listener, err = net.Listen("tcp", ":"+port); err != nil {
			l.Log.Warn().Msgf("no node can come back: %v", err)
			return
		}
		go l.accept(l.listener)
	} else if !on && l.listener != nil {
		_, l.listener = l.listener.Close(), nil
	}
}

func (l *Leader) accept(listener net.Listener) {
	var warn sync.Once
	config := l.Token.TLS()
	fdlimit.Serve(listener, func(socket net.Conn, _ func()) {
		conn := tls.Server(socket, config)
		handshake, cancel := context.WithTimeout(context.Background(), control.ReachTimeout)
		defer cancel()
		if conn.HandshakeContext(handshake) != nil {
			_ = conn.Close()
			warn.Do(func() { l.Log.Warn().Msgf("refused %v, which lacks this job's POLAUNCH_TOKEN", conn.RemoteAddr()) })
			return
		}
		node := &Node{}
		wire.NewPeer(conn, func(m wire.Message) { l.serve(node, m) })
	})
}

func (l *Leader) serve(node *Node, m wire.Message) {
	switch body := m.Body.(type) {
	case control.EndAgent:
		node.agentEnded(body)
	case control.Signal, control.Superseded:
		l.Events <- body
	case control.AskStatus:
		m.Reply(l.statusOf(node), nil)
		return
	case control.Arrival:
		node.Arrival, node.link = body, m.Peer()
		l.admit(node, m)
		return
	}
	m.Reply(nil, nil)
}

// Publish sets the status that the nodes are told. A nil leader has no nodes.
func (l *Leader) Publish(status jobs.Job) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.status = status
	}
}

func (l *Leader) statusOf(node *Node) jobs.Job {
	l.mu.Lock()
	all, host := l.status, Host(slices.Index(l.nodes, node), 0).Name
	l.mu.Unlock()
	own := jobs.Job{Restarts: all.Restarts, Snapshot: all.Snapshot}
	for _, in := range all.Instances {
		if in.Host == host {
			own.Instances = append(own.Instances, in)
		}
	}
	return own
}

// admit replies before the node can be called.
func (l *Leader) admit(node *Node, m wire.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rank := slices.IndexFunc(l.nodes, (*Node).gone)
	if !l.Dynamic && 0 <= node.Rank && node.Rank < len(l.nodes) && l.nodes[node.Rank].gone() {
		rank = node.Rank
	} else if rank < 0 {
		rank = len(l.nodes)
	}
	err := l.check(node.Arrival, l.nodes)
	switch known := slices.IndexFunc(l.nodes, func(n *Node) bool { return n.Process == node.Process && !n.gone() }); {
	case node.Process == l.Arrival.Process: // from findOtherLeader
		m.Reply(control.Admitted{}, nil)
		return
	case known >= 0:
		err = errors.New("it has this node already")
	case rank >= l.Arrival.Nodes && l.gathered && l.Arrival.MinNodes > 0: // the node goes on trying, as a standby
		err = errors.New("the job has all its nodes")
	case err != nil:
		l.Log.Warn().Msgf("turned a node away: %v", err)
	case rank >= l.Arrival.Nodes:
		err = fault.Inputf("the job at %s has all its nodes already", l.Endpoint)
	}
	if m.Reply(control.Admitted{Process: l.Arrival.Process}, err); err != nil {
		return
	}
	if !l.gathered {
		l.nodes = append(l.nodes, node)
		select {
		case l.arrived <- struct{}{}:
		default:
		}
		return
	}
	if rank == len(l.nodes) {
		l.nodes = append(l.nodes, nil)
	}
	l.nodes[rank] = node
	go func() { l.Events <- Host(rank, node.Instances) }()
}

// Finish tells the nodes how the job has ended, so that all exit with one code, or else that
// this one is [control.Leaving]. A node answers once its agent is gone. A nil leader has no nodes.
func (l *Leader) Finish(message any) {
	if l == nil {
		return
	}
	l.Admit(false)
	l.mu.Lock()
	nodes := slices.Clone(l.nodes)
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, node := range nodes {
		if node.link != nil {
			wg.Go(func() {
				_, _ = node.link.Call(ctx, message)
				node.link.Close()
			})
		}
	}
	wg.Wait()
}
