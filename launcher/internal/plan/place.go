package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

// Limits on a job's size.
const (
	MaxInstances = 1 << 16
	MaxReplicas  = 1 << 20
)

// Count is a number and where it came from, such as a flag.
// A zero Value means that it was not given.
type Count struct {
	Value  int
	Source string
}

func (c Count) given() bool { return c.Value != 0 }

// of words the count, as in "4 instances (--num-instances)".
func (c Count) of(noun string) string {
	return fmt.Sprintf("%s (%s)", plural.Count(c.Value, noun), c.Source)
}

// Request is what the user asked for.
type Request struct {
	// Hosts is not empty, and HostSource says where it came from.
	Hosts      []hosts.Host
	HostSource string
	// Ranks, from a rank table, fixes each instance's host and device.
	Ranks  []hosts.Rank
	Spares []hosts.Host
	// Oversubscribe lets more instances than slots share the hosts equally.
	Oversubscribe bool
	// RoundRobin deals the instances out to the hosts in turn.
	RoundRobin bool
	// SlotsPerHost, if set, replaces each host's.
	SlotsPerHost int

	// Instances counts the whole job's, and InstancesPerHost overrides the hosts' slots.
	Instances        Count
	InstancesPerHost Count
	Replicas         Count
	IPUsPerReplica   int
	LinkDomains      int
}

// Place makes a job's first plan. Every error is one in the request.
func Place(r Request) (Plan, error) {
	if r.SlotsPerHost > 0 {
		r.Hosts = slices.Clone(r.Hosts)
		for i := range r.Hosts {
			r.Hosts[i].Slots = min(r.SlotsPerHost, MaxInstances+1)
		}
	}
	instances, err := r.instances()
	if err != nil {
		return Plan{}, err
	}
	replicas, err := r.replicas(instances)
	if err != nil {
		return Plan{}, err
	}
	if r.LinkDomains > instances.Value {
		return Plan{}, fmt.Errorf("each of %d link domains (--num-ilds) needs an instance, but the job has %s",
			r.LinkDomains, instances.of("instance"))
	}
	if err := r.checkSpares(); err != nil {
		return Plan{}, err
	}
	p := Plan{
		InstancesSource: instances.Source,
		Spares:          r.Spares,
		Replicas:        replicas,
		IPUsPerReplica:  max(r.IPUsPerReplica, 1),
		LinkDomains:     max(r.LinkDomains, 1),
	}
	hostOf, how, err := r.spread(instances)
	if err != nil {
		return Plan{}, err
	}
	p.assign(r.Hosts, hostOf)
	p.Unused = slices.Clone(r.Hosts[len(p.Hosts):]) // every way of spreading takes the first hosts
	if _, counted := r.Slots(); counted || r.InstancesPerHost.given() {
		for i, h := range p.Hosts { // from here on the slots are limits
			p.Hosts[i].Slots = max(h.Slots, len(h.Instances))
		}
		for i, h := range p.Unused {
			p.Unused[i].Slots = max(h.Slots, 1)
		}
	}
	for i, rank := range r.Ranks {
		p.Instances[i].Device = rank.Device
	}
	p.Reason = fmt.Sprintf("%s on %s (%s)%s", instances.of("instance"), plural.Count(len(p.Hosts), "host"), r.HostSource, how)
	if len(p.Unused) > 0 {
		p.Reason += fmt.Sprintf("; %s left unused", plural.Count(len(p.Unused), "host"))
	}
	return p, nil
}

// Slots is the room that the list gives, and whether any of its hosts has a count.
func (r Request) Slots() (total int, counted bool) {
	for _, h := range r.Hosts {
		total += max(h.Slots, 1)
		counted = counted || h.Slots > 0
	}
	return total, counted
}

func (r Request) instances() (Count, error) {
	total, counted := r.Slots()
	implied, binding := Count{total, "one for each host"}, false
	switch {
	case r.Ranks != nil:
		implied, binding = Count{len(r.Ranks), r.HostSource}, true
		if r.InstancesPerHost.given() {
			return Count{}, fmt.Errorf("%s places every instance, so leave %s out", r.HostSource, r.InstancesPerHost.Source)
		}
	case r.InstancesPerHost.given():
		each := min(r.InstancesPerHost.Value, MaxInstances+1) // so that the product cannot overflow
		source := fmt.Sprintf("%s %d", r.InstancesPerHost.Source, r.InstancesPerHost.Value)
		implied, binding = Count{each * len(r.Hosts), source}, true
	case counted:
		implied.Source = "the hosts' slots"
	case total == 1:
		implied.Source = "the default"
	}
	n := implied
	if r.Instances.given() {
		n = r.Instances
	}
	if n.Value < 1 || n.Value > MaxInstances {
		return Count{}, fmt.Errorf("a job has 1 to %d instances, and %s is outside that", MaxInstances, n.Source)
	}
	if binding && n.Value != implied.Value {
		return Count{}, fmt.Errorf("%s conflict with %s on %s; give one of the two",
			n.of("instance"), implied.of("instance"), plural.Count(len(r.Hosts), "host"))
	}
	return n, nil
}

func (r Request) replicas(instances Count) (int, error) {
	n := instances
	if r.Replicas.given() {
		n = r.Replicas
	}
	if n.Value < 1 || n.Value > MaxReplicas {
		return 0, fmt.Errorf("a job has 1 to %d replicas, not %s", MaxReplicas, n.of("replica"))
	}
	if n.Value%instances.Value != 0 {
		return 0, fmt.Errorf("%s cannot be shared equally by %s: replicas must be a multiple of instances; %s",
			n.of("replica"), instances.of("instance"), nearestFit(n.Value, instances.Value))
	}
	return n.Value, nil
}

// nearestFit suggests the smallest change of either count that makes them fit.
func nearestFit(replicas, instances int) string {
	fewer := instances
	for replicas%fewer != 0 {
		fewer--
	}
	return fmt.Sprintf("try %s, or %s", plural.Count(fewer, "instance"), plural.Count((replicas/instances+1)*instances, "replica"))
}

func (r Request) checkSpares() error {
	working := map[string]bool{}
	for _, h := range r.Hosts {
		working[strings.ToLower(h.Name)] = true
	}
	for _, spare := range r.Spares {
		if working[strings.ToLower(spare.Name)] {
			return fmt.Errorf("%s is both a host (%s) and a spare (--spare-hosts)", spare.Name, r.HostSource)
		}
	}
	return nil
}

// spread gives each instance's host as an index into r.Hosts, and says how it chose.
func (r Request) spread(instances Count) (hostOf []int, how string, err error) {
	n := instances.Value
	if r.Ranks != nil {
		for _, rank := range r.Ranks {
			hostOf = append(hostOf, rank.Host)
		}
		return hostOf, "", nil
	}
	total, counted := r.Slots()
	bySlots := counted && !r.InstancesPerHost.given() && (n <= total || !r.Oversubscribe)
	if bySlots && n > total {
		return nil, "", fmt.Errorf("%s do not fit in %s; raise the hosts' slots, or ask for fewer",
			instances.of("instance"), Count{total, r.HostSource}.of("slot"))
	}
	if r.RoundRobin {
		for round := 0; len(hostOf) < n; round++ {
			for h, host := range r.Hosts {
				if len(hostOf) < n && (!bySlots || round < max(host.Slots, 1)) {
					hostOf = append(hostOf, h)
				}
			}
		}
		return hostOf, ", in turn", nil
	}
	for h, host := range r.Hosts {
		share := n / len(r.Hosts)
		if bySlots {
			share = min(max(host.Slots, 1), n-len(hostOf))
		} else if h < n%len(r.Hosts) {
			share++
		}
		hostOf = append(hostOf, slices.Repeat([]int{h}, share)...)
	}
	switch {
	case len(r.Hosts) == 1:
	case bySlots:
		how = ", filling the slots in order"
	case n%len(r.Hosts) == 0:
		how = ", in equal shares"
	default:
		how = ", with one more on each of the first hosts"
	}
	return hostOf, how, nil
}
