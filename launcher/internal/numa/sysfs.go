package numa

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// read groups the allowed CPUs by core and node, from a tree like /sys/devices/system/cpu.
// Where the tree is silent, as in some containers, a CPU is a core of node 0.
func read(sys fs.FS, allowed []int) Topology {
	nodes := map[int]*Node{}
	coreAt := map[string]int{}
	for _, cpu := range allowed {
		id := nodeOf(sys, cpu)
		if nodes[id] == nil {
			nodes[id] = &Node{ID: id}
		}
		node := nodes[id]
		siblings, err := fs.ReadFile(sys, fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu))
		core := fmt.Sprintf("%d/%s", id, siblings)
		if at, seen := coreAt[core]; seen && err == nil {
			node.Cores[at] = append(node.Cores[at], cpu)
		} else {
			coreAt[core] = len(node.Cores)
			node.Cores = append(node.Cores, []int{cpu})
		}
	}
	var t Topology
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		t = append(t, *nodes[id])
	}
	return t
}

func nodeOf(sys fs.FS, cpu int) int {
	links, _ := fs.Glob(sys, fmt.Sprintf("cpu%d/node[0-9]*", cpu)) // the pattern is valid
	for _, link := range links {
		if id, err := strconv.Atoi(strings.TrimPrefix(path.Base(link), "node")); err == nil {
			return id
		}
	}
	return 0
}
