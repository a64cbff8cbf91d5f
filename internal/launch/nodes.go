package launch

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/polaunch/polaunch/internal/launch/hosts"
	"github.com/polaunch/polaunch/internal/launch/plan"
)

// Rendezvous is how the nodes of a job meet when the user starts it on each.
type Rendezvous struct {
	// Endpoint is the host:port on which node 0 listens.
	Endpoint string
	// Rank is this node's number. If it is nil, the node that owns Endpoint is
	// node 0 and the others are numbered as they arrive.
	Rank *int
	// ID names the job; every node must give the same.
	ID string
	// Token is the secret that all nodes hold.
	Token string
	// LocalAddr, if set, is the address at which the other nodes reach this one.
	LocalAddr string

	// Met lists the nodes once all have come. Each one's slots are the instances
	// that it asked for, or 0 if it did not say.
	Met []hosts.Host
}

// Meets reports whether the user starts the job on each of its nodes.
func (l *Layout) Meets() bool { return l.Nodes > 1 && !l.Listed() }

// Node is the host that stands for the node of this rank.
func Node(rank, instances int) hosts.Host {
	return hosts.Host{Name: "node" + strconv.Itoa(rank), Slots: instances}
}

// CheckNodes finds the mistakes that do not depend on the other nodes' sizes,
// so that nobody waits for those to learn of them.
func (l *Layout) CheckNodes() error {
	known := *l
	known.InstancesPerHost = 0
	if l.Instances == 0 {
		known.Replicas, known.LinkDomains, known.InstanceEnv = 0, 0, nil
	}
	_, err := known.Place()
	return err
}

// placeNodes takes every node to be like this one, until they have met.
func (l *Layout) placeNodes(request plan.Request) (p plan.Plan, err error) {
	switch {
	case l.Nodes > hosts.MaxHosts:
		return p, fmt.Errorf("--nnodes %d is above the limit of %d", l.Nodes, hosts.MaxHosts)
	case request.Spares != nil:
		return p, errors.New("--spare-hosts needs a host list: with --nnodes, polaunch cannot start a spare")
	}
	request.Hosts, request.HostSource, request.InstancesPerHost = l.Rendezvous.Met, "--nnodes", plan.Count{}
	for rank := len(request.Hosts); rank < l.Nodes; rank++ {
		request.Hosts = append(request.Hosts, Node(rank, l.InstancesPerHost))
	}
	if total, counted := request.Slots(); counted {
		if l.Instances != 0 && l.Instances != total {
			return p, fmt.Errorf("the instance count is %d (--num-instances) but also %d (the nodes' --nproc-per-node); leave one out", l.Instances, total)
		}
		request.Instances = plan.Count{Value: total, Source: "the nodes' --nproc-per-node"}
	}
	if p, err = plan.Place(request); err == nil && len(p.Hosts) < l.Nodes {
		err = fmt.Errorf("each of %d nodes (--nnodes) needs an instance, but the job has %d", l.Nodes, len(p.Instances))
	}
	p.Rendezvous = true
	return p, err
}
