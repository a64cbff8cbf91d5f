package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

// Without returns the plan for a job that has lost the named hosts or spares.
// Each lost host's instances move to the next spares. When no spare is left, they go
// one by one to the survivor with the lightest load for its slots. Instances of other
// hosts stay where they are, beside the snapshots that their agents hold.
func (p Plan) Without(lost ...string) (Plan, error) {
	next := p
	next.Spares = slices.DeleteFunc(slices.Clone(p.Spares), func(h hosts.Host) bool { return slices.Contains(lost, h.Name) })

	var list []hosts.Host
	var load []int
	var orphans []Host
	var moves []string
	hostOf := make([]int, len(p.Instances))
	settle := func(h hosts.Host, instances []int) {
		for _, i := range instances {
			hostOf[i] = len(list)
		}
		list, load = append(list, h), append(load, len(instances))
	}
	for _, h := range p.Hosts {
		if !slices.Contains(lost, h.Name) {
			settle(h.Host, h.Instances)
			continue
		}
		for len(h.Instances) > 0 && len(next.Spares) > 0 {
			spare := next.Spares[0]
			spare.Slots, next.Spares = cmp.Or(spare.Slots, h.Slots), next.Spares[1:]
			n := min(len(h.Instances), p.capacity(spare))
			settle(spare, h.Instances[:n])
			moves, h.Instances = append(moves, describeMove(h.Name, h.Instances[:n], "the spare "+spare.Name)), h.Instances[n:]
		}
		if len(h.Instances) > 0 {
			orphans = append(orphans, h)
		}
	}
	switch {
	case len(orphans)+len(moves) == 0:
		return next, nil
	case len(list) == 0:
		return Plan{}, errors.New("no host is left to run the job on; name more with --spare-hosts")
	case len(orphans) > 0 && p.RankTable != "":
		return Plan{}, fmt.Errorf("the rank table leaves no free device for the instances of %s; name a spare with --spare-hosts", orphans[0].Name)
	}
	for _, h := range orphans {
		takers, err := p.share(h, list, load, hostOf)
		if err != nil {
			return Plan{}, err
		}
		moves = append(moves, describeMove(h.Name, h.Instances, takers))
	}
	next.assign(list, hostOf)
	if p.RankTable != "" {
		for i := range next.Instances {
			next.Instances[i].Device = p.Instances[i].Device
		}
	}
	next.Reason = strings.Join(moves, "; ")
	return next, nil
}

// capacity is how many instances a host may hold. A local index beyond its slots would pick a device that it lacks.
func (p Plan) capacity(h hosts.Host) int {
	if h.Slots == 0 || p.Oversubscribe {
		return MaxInstances
	}
	return h.Slots
}

// share gives each instance of a lost host to the one that it would load least, and names those.
func (p Plan) share(lost Host, list []hosts.Host, load, hostOf []int) (string, error) {
	var takers []string
	for _, i := range lost.Instances {
		best := -1
		for h := range list {
			if load[h] < p.capacity(list[h]) && (best < 0 || (load[h]+1)*max(list[best].Slots, 1) < (load[best]+1)*max(list[h].Slots, 1)) {
				best = h
			}
		}
		if best < 0 {
			return "", fmt.Errorf("the other hosts have too few free slots for %s of %s; give them more, or name a spare with --spare-hosts",
				plural.Numbered("instance", lost.Instances), lost.Name)
		}
		hostOf[i], takers = best, append(takers, list[best].Name)
		load[best]++
	}
	slices.Sort(takers)
	return strings.Join(slices.Compact(takers), ", "), nil
}

func describeMove(from string, instances []int, to string) string {
	verb := "move"
	if len(instances) == 1 {
		verb = "moves"
	}
	return fmt.Sprintf("%s %s from %s to %s", plural.Numbered("instance", instances), verb, from, to)
}

// On places a job anew on these hosts, in consecutive blocks that load their slots alike.
// Each instance keeps its number of replicas. A host that gets none becomes a spare.
func (p Plan) On(list []hosts.Host, instances int) (Plan, error) {
	load := make([]int, len(list))
	if _, err := p.share(Host{Host: hosts.Host{Name: "the job"}, Instances: make([]int, instances)}, list, load, []int{0}); err != nil {
		return Plan{}, errors.New("the hosts have too few slots for the job's instances")
	}
	var hostOf []int
	p.Spares = slices.DeleteFunc(slices.Clone(p.Spares), func(spare hosts.Host) bool {
		return slices.ContainsFunc(list, func(h hosts.Host) bool { return h.Name == spare.Name })
	})
	for h, n := range load {
		if hostOf = append(hostOf, slices.Repeat([]int{h}, n)...); n == 0 {
			p.Spares = append(p.Spares, list[h])
		}
	}
	p.Replicas = instances * p.Instances[0].Replicas
	p.assign(list, hostOf)
	var shares []string
	for _, h := range p.Hosts {
		shares = append(shares, plural.Numbered("instance", h.Instances)+" on "+h.Name)
	}
	p.Reason = "the job now has " + strings.Join(shares, ", ")
	return p, nil
}
