package numa

import "slices"

// Topology is the usable part of a machine: its nodes that have a usable CPU.
type Topology []Node

// Node is one NUMA node.
type Node struct {
	ID int
	// Cores lists each physical core's usable CPUs, its hardware threads.
	Cores [][]int
}

// Binding is where one instance runs and allocates.
type Binding struct {
	// CPUs and Nodes are sorted.
	CPUs  []int
	Nodes []int
}

// Cores counts the physical cores. Numeric code gains nothing from a core's second thread.
func (t Topology) Cores() int {
	n := 0
	for _, node := range t {
		n += len(node.Cores)
	}
	return n
}

// Spread divides the machine among n instances. With fewer instances than nodes,
// each takes whole nodes. Otherwise none straddles two: each node takes
// consecutive instances in proportion to its cores, and deals its cores out to them.
func (t Topology) Spread(n int) []Binding {
	bindings := make([]Binding, 0, n)
	if n < len(t) {
		for i := range n {
			var b Binding
			for _, node := range share(t, i, n) {
				b.add(node.ID, node.Cores)
			}
			bindings = append(bindings, b)
		}
		return bindings
	}
	for k, count := range t.apportion(n) {
		for i := range count {
			var b Binding
			b.add(t[k].ID, share(t[k].Cores, i, count))
			bindings = append(bindings, b)
		}
	}
	return bindings
}

// The kinds of binding.
const (
	ToShare = "share"
	ToCore  = "core"
	ToNode  = "numa"
)

// Bind is [Topology.Spread], with each share cut to its first core or widened to its first node.
func (t Topology) Bind(kind string, n int) []Binding {
	bindings := t.Spread(n)
	if kind == ToShare {
		return bindings
	}
	for i, b := range bindings {
		node := t[slices.IndexFunc(t, func(node Node) bool { return node.ID == b.Nodes[0] })]
		cores := node.Cores
		if kind == ToCore {
			cores = cores[slices.IndexFunc(cores, func(cpus []int) bool { return slices.Contains(b.CPUs, cpus[0]) }):][:1]
		}
		bindings[i] = Binding{}
		bindings[i].add(node.ID, cores)
	}
	return bindings
}

// apportion gives each node one instance, and each further one to the node with the most cores for it.
func (t Topology) apportion(n int) []int {
	counts := slices.Repeat([]int{1}, len(t))
	for range n - len(t) {
		best := 0
		for k := range t {
			if len(t[k].Cores)*(counts[best]+1) > len(t[best].Cores)*(counts[k]+1) {
				best = k
			}
		}
		counts[best]++
	}
	return counts
}

// share returns the i-th of n nearly equal parts. Parts overlap only when there are too few items.
func share[T any](items []T, i, n int) []T {
	start := i * len(items) / n
	return items[start:max((i+1)*len(items)/n, start+1)]
}

func (b *Binding) add(node int, cores [][]int) {
	b.Nodes = append(b.Nodes, node)
	b.CPUs = append(b.CPUs, slices.Concat(cores...)...)
	slices.Sort(b.Nodes)
	slices.Sort(b.CPUs)
}
