package hosts

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/lazyregexp"
)

// FromSlurm returns the hosts of the allocation that getenv describes, or none
// outside an allocation.
func FromSlurm(getenv func(string) string) ([]Host, error) {
	nodes := getenv("SLURM_JOB_NODELIST")
	if nodes == "" {
		return nil, nil
	}
	list, err := Parse(nodes)
	if err != nil {
		return nil, fmt.Errorf("SLURM_JOB_NODELIST: %w", err)
	}
	tasks := getenv("SLURM_TASKS_PER_NODE")
	if tasks == "" {
		return list, nil
	}
	slots, err := parseTasks(tasks)
	if err != nil {
		return nil, fmt.Errorf("SLURM_TASKS_PER_NODE: %w", err)
	}
	if len(slots) != len(list) {
		return nil, fmt.Errorf("SLURM_TASKS_PER_NODE (%.60s) covers %d hosts, but SLURM_JOB_NODELIST (%.60s) has %d",
			tasks, len(slots), nodes, len(list))
	}
	for i := range list {
		list[i].Slots = slots[i]
	}
	return list, nil
}

var taskGroup = lazyregexp.New(`^(\d+)(?:\(x(\d{1,9})\))?$`)

// parseTasks reads Slurm's run-length form, in which 2(x3),1 is 2,2,2,1.
func parseTasks(text string) ([]int, error) {
	var slots []int
	for part := range strings.SplitSeq(text, ",") {
		match := taskGroup().FindStringSubmatch(part)
		if match == nil {
			return nil, fmt.Errorf("%.30q is neither N nor N(xM)", part)
		}
		count, err := parseSlots(match[1])
		if err != nil {
			return nil, err
		}
		repeats := 1
		if match[2] != "" {
			repeats, _ = strconv.Atoi(match[2]) // nine digits at most
		}
		if len(slots)+repeats > MaxHosts {
			return nil, errTooMany
		}
		for range repeats {
			slots = append(slots, count)
		}
	}
	return slots, nil
}
