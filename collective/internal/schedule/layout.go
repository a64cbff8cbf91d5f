package schedule

import "slices"

// A Layout says which ranks of a group share memory. A node's ranks need not
// be consecutive.
type Layout struct {
	Node  []int   // by rank; nodes are numbered in order of their first rank
	Place []int   // by rank: its index in its node
	Ranks [][]int // by node, ascending
	// NodesPerHost is the most nodes on one host, which share its processors, its network
	// card and its NATS server. It is above 1 when processes talk over NATS by choice.
	NodesPerHost int

	widest int // ranks in the largest node
	hosts  int
	// consecutive says that each node is one run of ranks.
	consecutive bool
	// byRank holds the subtrees of the canonical sum that lie inside one node.
	// byNode takes whole nodes as the leaves, for sums made in another order.
	byRank, byNode partition
}

// NewLayout takes each rank's node and host, under any numbering.
func NewLayout(nodes, hosts []int) *Layout {
	l := &Layout{Node: make([]int, len(nodes)), Place: make([]int, len(nodes))}
	numbers, perHost := map[int]int{}, map[int]int{}
	for rank, name := range nodes {
		node, known := numbers[name]
		if !known {
			node = len(l.Ranks)
			numbers[name] = node
			l.Ranks = append(l.Ranks, nil)
			perHost[hosts[rank]]++
			l.NodesPerHost = max(l.NodesPerHost, perHost[hosts[rank]])
		}
		l.Node[rank], l.Place[rank] = node, len(l.Ranks[node])
		l.Ranks[node] = append(l.Ranks[node], rank)
		l.widest = max(l.widest, len(l.Ranks[node]))
	}
	l.hosts, l.consecutive = len(perHost), slices.IsSorted(l.Node)
	each := make([]int, len(l.Ranks))
	for node := range each {
		each[node] = node
	}
	l.byRank, l.byNode = newPartition(l.Node, len(each)), newPartition(each, len(each))
	return l
}

// Slots returns how many copies of the scratch buffers a rank needs: one for
// each chunk under way, and one that slower peers may still be reading. It is a power of two.
func (l *Layout) Slots() int {
	if len(l.Ranks) == 1 {
		return 2
	}
	return depth + 1
}

// ScratchBytes returns the size of one slot's Stage, and of its Acc.
func (l *Layout) ScratchBytes() int {
	const rounding = 8 // each rank's span may be one element over its share
	return l.chunkBytes() + rounding*len(l.Node)
}

// chunkBytes is the size of a chunk. In one node it keeps the staged data in
// cache. Across nodes it makes each rank's span a message worth sending, yet short enough to
// stay in cache. Nodes on one host have little credit for each pair, and a longer message would
// stop to wait for more.
func (l *Layout) chunkBytes() int {
	if len(l.Ranks) == 1 {
		if len(l.Node) <= 8 { // so few ranks can stage more in one cache, and so Sync less often
			return 512 << 10
		}
		return min(max(len(l.Node)*4<<10, 256<<10), 1<<20)
	}
	return min(max(16<<20/l.NodesPerHost, largestLeaderBased), 4<<20, len(l.Node)*512<<10)
}

// owner returns the rank that looks after a column in a node. A rank's column
// is its place, so a small node's ranks have several each.
func (l *Layout) owner(node, column int) int {
	ranks := l.Ranks[node]
	return ranks[column%len(ranks)]
}
