package plan

import "github.com/polaunch/polaunch/launcher/internal/hosts"

// Plan is the placement of one attempt. It is plain data, and can be sent to agents.
type Plan struct {
	// Hosts are those that run an instance, ordered by their first instance.
	Hosts []Host
	// Instances are in the order of their indexes.
	Instances []Instance
	// InstancesSource says where their number came from.
	InstancesSource string
	// Spares take over from lost hosts, first to last.
	Spares []hosts.Host
	// Unused are listed hosts that got no instance. They have no agent until a host is lost and no spare is left.
	Unused []hosts.Host

	Replicas       int
	IPUsPerReplica int
	LinkDomains    int

	// RankTable is the absolute path of the rank table that placed the job, if one did.
	RankTable string
	// Slurm says that the hosts are an allocation's, so that agents start through srun.
	Slurm bool
	// Rendezvous says that the user starts polaunch on each host.
	Rendezvous bool
	// Oversubscribe lets the instances of a lost host pass the slots of the others.
	Oversubscribe bool

	// Reason says in a sentence why the instances lie as they do.
	Reason string
}

// Host is a host and its share of the job. Its name identifies it from one plan to the next.
type Host struct {
	hosts.Host
	// Instances are the indexes of the host's instances, rising but not always consecutive.
	Instances []int
}

// Instance is one process of the user's program.
type Instance struct {
	Index int
	// Host is the name of its host, and HostIndex that host's place in [Plan.Hosts].
	Host      string
	HostIndex int
	// LocalIndex is its place among its host's instances.
	LocalIndex int
	// FirstReplica and Replicas give its consecutive block of replicas.
	FirstReplica int
	Replicas     int
	// Device is its accelerator's number in the rank table, or else its local index.
	Device int
}

// AllHosts lists the hosts, and then the spares.
func (p Plan) AllHosts() (list []hosts.Host) {
	for _, h := range p.Hosts {
		list = append(list, h.Host)
	}
	return append(list, p.Spares...)
}

// assign fills in Hosts and Instances, given each instance's host as an index into list.
func (p *Plan) assign(list []hosts.Host, hostOf []int) {
	p.Hosts, p.Instances = nil, make([]Instance, len(hostOf))
	block := p.Replicas / len(hostOf)
	position := map[int]int{}
	for i, h := range hostOf {
		at, seen := position[h]
		if !seen {
			at = len(p.Hosts)
			position[h] = at
			p.Hosts = append(p.Hosts, Host{Host: list[h]})
		}
		host := &p.Hosts[at]
		local := len(host.Instances)
		p.Instances[i] = Instance{
			Index: i, Host: host.Name, HostIndex: at, LocalIndex: local,
			FirstReplica: i * block, Replicas: block, Device: local,
		}
		host.Instances = append(host.Instances, i)
	}
}

// linkDomain is the link domain of an instance. Domains are consecutive runs of instances.
func (p Plan) linkDomain(instance int) int {
	return instance * p.LinkDomains / len(p.Instances)
}
