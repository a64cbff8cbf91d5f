package schedule

import (
	"fmt"
	"math/bits"
)

type shape uint8

const (
	leaderBased shape = iota
	stripes
	halving
	exchange
)

// A choice is how a call will run. It depends only on what all ranks agree on.
type choice struct {
	shape  shape
	levels Levels
	radix  int  // of a leader-based schedule's tree of nodes; 0 sends from all to all in one round
	staged bool // too small to be worth a Sync to learn whether buffers are shared
}

// Sizes in bytes.
const (
	smallInNode        = 8 << 10   // up to here, copying is cheaper than another Sync
	smallRooted        = 32 << 10  // up to here, broadcast and reduce take a binomial tree
	largestWhole       = 512 << 10 // beyond it, sending the whole buffer at once falls out of cache
	largestLeaderBased = 1 << 20
	leaderMemory       = 12 << 20 // for the partial sums that one leader holds
	// largestBurst is what auto lets a node send before it waits for what it is sent. It fills
	// a link of 10 Gbit/s that takes 1 ms. More only overflows queues, and a loss costs a timeout.
	largestBurst = 2 << 20
)

// mostPeers is the most nodes among which auto lets all talk to all, where it has a choice.
// Connections cost memory, and time that the model leaves out.
const mostPeers = 16

// The cost model, in microseconds. It decides speed only, never bits.
//
// The link is a slow one on purpose. On a faster link, sparing bytes costs a call
// one more round at most; on a slower one, spending them can cost several times its length.
const (
	roundCost     = 300   // one way between two hosts, through a broker
	hostRoundCost = 50    // the same inside a host
	messageCost   = 15    // processor time for one message
	wireByteCost  = 4e-3  // 250 MB/s
	localByteCost = 15e-5 // to stage a byte and add it
)

func (l *Layout) choose(c *Call) choice {
	levels := c.Levels
	if l.widest == 1 {
		levels[0] = Auto
	}
	if len(l.Ranks) == 1 {
		levels[1] = Auto
	}
	bytes := c.Count * c.WideSize
	mesh := func(a Algorithm) bool { return a == Auto || a == FullMesh }
	switch {
	case c.Op.pairs():
		small := len(l.Ranks) == 1 && bytes*len(l.Node) <= smallInNode
		return choice{shape: exchange, levels: levels, staged: small}
	case len(l.Ranks) == 1 && bytes <= smallInNode && (c.Op.Rooted() || mesh(levels[0])):
		return choice{shape: leaderBased, staged: true}
	case len(l.Ranks) > 1 && c.Op.Rooted() && bytes <= smallRooted && bytes*l.partialsHeld(2) <= leaderMemory:
		return choice{shape: leaderBased, staged: true, radix: 2}
	case len(l.Ranks) == 1 || c.Op.Rooted() || !mesh(levels[0]) || !mesh(levels[1]):
		return choice{shape: stripes, levels: levels}
	}
	return l.cheapest(c.Op, bytes, levels)
}

// cheapest compares stripes, a leader-based schedule of one round and, unless fullmesh was
// asked for by name, halving and those with trees.
func (l *Layout) cheapest(op Op, bytes int, levels Levels) choice {
	chunk := float64(min(bytes, l.chunkBytes()))
	best, lowest := choice{shape: stripes, levels: levels}, l.stripesCost(op, chunk)
	many := levels[1] == Auto && len(l.Ranks) > mostPeers
	if cost := l.halvingCost(chunk); op == AllReduce && levels[1] == Auto && l.consecutive && (many || cost+l.round() < lowest) {
		best.shape, lowest = halving, cost
	}
	if bytes > largestLeaderBased {
		return best
	}
	try := func(radix int) {
		cost := l.leaderCost(op, float64(bytes), radix)
		if op == Barrier && best.shape == stripes || cost <= lowest && bytes*l.partialsHeld(radix) <= leaderMemory {
			best, lowest = choice{shape: leaderBased, staged: true, radix: radix}, cost
		}
	}
	if bytes <= largestWhole && !many {
		try(0)
	}
	for radix := 2; levels[1] == Auto && radix < 2*len(l.Ranks) && radix <= mostPeers; radix *= 2 {
		try(radix)
	}
	return best
}

func (l *Layout) round() float64 {
	if l.hosts == 1 {
		return hostRoundCost
	}
	return roundCost
}

// copies is how many buffers' worth of data one node contributes.
func (l *Layout) copies(op Op) float64 {
	if op.Reduces() {
		return float64(len(l.byRank.trees)) / float64(len(l.Ranks))
	}
	return 1 / float64(len(l.Ranks))
}

// meshCost is one round in which every node sends to every other.
func (l *Layout) meshCost(messages int, bytes float64) float64 {
	return l.round() + float64(l.NodesPerHost*(len(l.Ranks)-1))*(float64(messages)*messageCost+bytes*wireByteCost)
}

func (l *Layout) stripesCost(op Op, bytes float64) (cost float64) {
	each := bytes / float64(len(l.Ranks))
	if op != AllGather {
		cost += l.meshCost(l.widest, each*l.copies(op))
	}
	if op != ReduceScatter {
		cost += l.meshCost(l.widest, each)
	}
	return cost
}

// halvingCost is that of the last node, which has the most partners.
func (l *Layout) halvingCost(bytes float64) float64 {
	nodes, partners := len(l.Ranks), 0
	for distance := 1; distance < nodes; distance *= 2 {
		if last := nodes - 1; last&distance != 0 {
			partners += distance >> bits.OnesCount(uint(last%distance))
		}
	}
	sent := bytes * (l.copies(AllReduce) + 1) * float64(nodes-1) / float64(nodes)
	rounds, messages := float64(2*l.height(2)), float64(2*max(partners, l.height(2))*l.widest)
	return rounds*l.round() + float64(l.NodesPerHost)*(messages*messageCost+sent*wireByteCost)
}

func (l *Layout) leaderCost(op Op, bytes float64, radix int) float64 {
	local := float64(l.widest-1) * bytes * localByteCost
	if radix == 0 {
		return local + l.meshCost(1, bytes*l.copies(op))
	}
	children := float64(min(radix, len(l.Ranks)) - 1)
	upAndDown := 2*l.round() + children*(2*messageCost+bytes*(l.copies(op)+1)*wireByteCost)
	return local + float64(l.height(radix))*upAndDown
}

func (l *Layout) height(radix int) (height int) {
	for width := 1; width < len(l.Ranks); width *= radix {
		height++
	}
	return height
}

// partialsHeld estimates the most partial sums that a node's leader holds.
func (l *Layout) partialsHeld(radix int) int {
	if radix == 0 {
		return len(l.byRank.trees)
	}
	return len(l.byRank.trees) - len(l.Ranks) + (radix-1)*l.height(radix) + 1
}

func (c choice) name(l *Layout) string {
	name := func(level int) string {
		if c.levels[level] == Auto {
			return FullMesh.String()
		}
		return c.levels[level].String()
	}
	switch {
	case c.radix > 0:
		return fmt.Sprintf("tree-%d", c.radix)
	case c.shape == halving:
		return "halving"
	case c.shape == leaderBased:
		return "fullmesh-whole"
	case len(l.Ranks) == 1:
		return name(0)
	case l.widest == 1 || name(0) == name(1):
		return name(1)
	}
	return "level0:" + name(0) + ";level1:" + name(1)
}
