package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/launch/hosts"
	"github.com/polaunch/polaunch/internal/phrase"
)

// Without returns the plan for a job that has lost the named hosts or spares.
// Each lost host's instances move to the next spare. When no spare is left, they
// go one by one to the survivor with the lightest load for its slots. Instances
// of other hosts stay where they are, beside the snapshots that their agents hold.
func (p Plan) Without(lost ...string) (Plan, error) {
	next := p
	next.Spares = slices.DeleteFunc(slices.Clone(p.Spares), func(h hosts.Host) bool { return slices.Contains(lost, h.Name) })

	var list []hosts.Host
	var load []int
	var orphans []Host
	var moves []string
	hostOf := make([]int, len(p.Instances))
	for _, h := range p.Hosts {
		if slices.Contains(lost, h.Name) {
			if len(next.Spares) == 0 {
				orphans = append(orphans, h)
				continue
			}
			moves = append(moves, describeMove(h, "the spare "+next.Spares[0].Name))
			h.Host, next.Spares = next.Spares[0], next.Spares[1:]
		}
		for _, i := range h.Instances {
			hostOf[i] = len(list)
		}
		list, load = append(list, h.Host), append(load, len(h.Instances))
	}
	if len(orphans)+len(moves) == 0 {
		return next, nil
	}
	if len(list) == 0 {
		return Plan{}, errors.New("no host is left to run the job on; name more with --spare-hosts")
	}
	if len(orphans) > 0 && p.RankTable != "" {
		return Plan{}, fmt.Errorf("the rank table leaves no free device for the instances of %s; name a spare with --spare-hosts", orphans[0].Name)
	}
	for _, h := range orphans {
		var takers []string
		for _, i := range h.Instances {
			hostOf[i] = lightest(list, load)
			load[hostOf[i]]++
			takers = append(takers, list[hostOf[i]].Name)
		}
		slices.Sort(takers)
		moves = append(moves, describeMove(h, strings.Join(slices.Compact(takers), ", ")))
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

// lightest returns the host that one more instance would load least, the first of equals.
func lightest(list []hosts.Host, load []int) int {
	best := 0
	for h := range list {
		if (load[h]+1)*max(list[best].Slots, 1) < (load[best]+1)*max(list[h].Slots, 1) {
			best = h
		}
	}
	return best
}

func describeMove(from Host, to string) string {
	verb := "move"
	if len(from.Instances) == 1 {
		verb = "moves"
	}
	return fmt.Sprintf("%s %s from %s to %s", phrase.Numbered("instance", from.Instances), verb, from.Name, to)
}
