package collective

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/collective/internal/shm"
	"github.com/polaunch/polaunch/internal/fault"
)

// A Group is one rank's handle on a set of ranks, all of which make the same
// calls in the same order. It runs one operation at a time. Different groups
// are independent, and may be used from different goroutines at once.
type Group struct {
	*group
	started *Pending // the newest work given to Start, until it is known to be done
}

// group is what a Group shares with the handles that Start gives to its work.
type group struct {
	world *World
	id    uint64 // the same on all its ranks
	ranks []int  // in the world
	rank  int    // this one's index in ranks

	owner   *group       // of a channel, which takes its timeout
	timeout atomic.Int64 // a time.Duration; 0 for the world's

	childrenMu     sync.Mutex
	subgroupCounts map[uint64]int // subgroups made so far, by the hash of their ranks
	channels       map[channelKey]*channel
	sends          map[sendKey]*Pending // the newest tagged send that is not done

	activity
	stall stall // only the watchdog uses it

	// running is held during an operation, and guards the rest. The first
	// operation sets up layout, planner and endpoint.
	running  sync.Mutex
	closed   bool
	layout   *schedule.Layout
	planner  *schedule.Planner
	endpoint *shm.Endpoint
	header   shm.Call
	reducer  arith.Reducer
	memory
	streamingCombine streamingCombine
	varying          varyingState
}

func (w *World) newGroup(id uint64, ranks []int, rank int) *Group {
	g := &group{
		world: w, id: id, ranks: ranks, rank: rank,
		subgroupCounts: map[uint64]int{}, channels: map[channelKey]*channel{}, sends: map[sendKey]*Pending{},
	}
	g.reducer.Kernels = w.kernels
	w.mu.Lock()
	defer w.mu.Unlock()
	w.groups = append(w.groups, g)
	return &Group{group: g}
}

func hash(values ...any) uint64 {
	sum := sha256.Sum256(fmt.Appendln(nil, values...))
	return binary.LittleEndian.Uint64(sum[:])
}

// Rank returns this rank's index in the group.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks in the group.
func (g *Group) Size() int { return len(g.ranks) }

// Algorithm names the schedule that the group's last operation used.
func (g *Group) Algorithm() string {
	g.running.Lock()
	defer g.running.Unlock()
	if g.planner == nil {
		return ""
	}
	return g.planner.Algorithm()
}

// A Grouping is a way to cut a group into groups of equal size.
type Grouping uint8

// The groupings, for N ranks in groups of k.
const (
	All         Grouping = iota // one group
	Consecutive                 // rank r is in group r / k
	Orthogonal                  // rank r is in group r % (N/k)
	None                        // each rank alone
)

// Split returns this rank's group under a grouping, as Subgroup does. All and
// None ignore size.
func (g *Group) Split(grouping Grouping, size int) (*Group, error) {
	switch grouping {
	case All:
		size = g.Size()
	case None:
		size = 1
	case Consecutive, Orthogonal:
	default:
		return nil, fault.Inputf("unknown grouping %d", grouping)
	}
	if size < 1 || g.Size()%size != 0 {
		return nil, fault.Inputf("%d ranks cannot be split into groups of %d", g.Size(), size)
	}
	first, stride := g.rank/size*size, 1
	if grouping == Orthogonal {
		stride = g.Size() / size
		first = g.rank % stride
	}
	ranks := make([]int, size)
	for i := range ranks {
		ranks[i] = first + i*stride
	}
	return g.Subgroup(ranks)
}

// Subgroup returns a new group of the given ranks of g, in that order. Only
// those ranks call it, and it sends nothing. Each call makes another group: one
// rank's n'th call with a list matches the other ranks' n'th. A group lasts
// until it or its world is closed.
func (g *Group) Subgroup(ranks []int) (*Group, error) {
	sorted := slices.Sorted(slices.Values(ranks))
	switch {
	case !slices.Contains(ranks, g.rank):
		return nil, fault.Inputf("rank %d is not among the subgroup's ranks %v", g.rank, ranks)
	case sorted[0] < 0 || sorted[len(sorted)-1] >= g.Size():
		return nil, fault.Inputf("the subgroup's ranks %v are not all between 0 and %d", ranks, g.Size()-1)
	case len(slices.Compact(sorted)) < len(ranks):
		return nil, fault.Inputf("the subgroup's ranks %v have one twice", ranks)
	}
	g.childrenMu.Lock()
	defer g.childrenMu.Unlock()
	key := hash(ranks)
	g.subgroupCounts[key]++
	return g.child(hash(g.id, key, g.subgroupCounts[key]), ranks), nil
}

func (g *group) child(id uint64, ranks []int) *Group {
	inWorld := make([]int, len(ranks))
	for i, rank := range ranks {
		inWorld[i] = g.ranks[rank]
	}
	return g.world.newGroup(id, inWorld, slices.Index(ranks, g.rank))
}

// attach finds the group's ranks and takes this one's endpoint in the node.
func (g *group) attach() error {
	w := g.world
	nodes, hosts := make([]int, len(g.ranks)), make([]int, len(g.ranks))
	for i, rank := range g.ranks {
		nodes[i], hosts[i] = w.nodes[w.memberOf[rank]], w.hosts[w.memberOf[rank]]
	}
	layout := schedule.NewLayout(nodes, hosts)
	localRanks := layout.Ranks[layout.Node[g.rank]]
	processes := map[int]int{}
	for _, peer := range localRanks {
		processes[w.memberOf[g.ranks[peer]]]++
	}
	endpoint, err := w.arena.Attach(shm.SegmentConfig{
		ID: g.id, Endpoints: len(localRanks), Scratch: g.prepare(layout, g.rank),
		Processes: len(processes), Here: processes[w.config.Index], Waiting: w.waiting,
	}, layout.Place[g.rank], g.ranks[g.rank])
	if err != nil {
		return err
	}
	g.planner, endpoint.Waits = schedule.NewPlanner(layout, g.rank), g.startTiming
	g.mu.Lock() // the watchdog reads these two
	defer g.mu.Unlock()
	g.layout, g.endpoint = layout, endpoint
	return nil
}

// localRanks returns the group's ranks in this node, by place.
func (g *group) localRanks() []int { return g.layout.Ranks[g.layout.Node[g.rank]] }
