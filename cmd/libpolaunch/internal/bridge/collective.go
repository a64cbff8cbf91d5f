package bridge

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/cast"
	"github.com/polaunch/polaunch/internal/fault"
)

// The operations, numbered as in _queue.py.
const (
	allReduce = iota
	reduce
	broadcast
	allGather
	reduceScatter
	gather
	scatter
	allToAll
	barrier
	allGatherBytes
	send
	recv
)

// A request is a call on tensors. The operations that work in place use dst alone.
type request struct {
	op        int64
	reduction collective.Reduction
	peer, tag int // a root is a peer
	// wait is how long the caller would wait for late ranks, to run the call on its own thread.
	wait     time.Duration
	src, dst []byte
	counts   []int
}

// A group is a PyTorch process group.
type group struct {
	*collective.Group
	world *collective.World
	owner bool // of the world, which closes with it

	mu   sync.Mutex          // orders the collectives
	last *collective.Pending // the newest that was left to the background
}

// byType is numbered as TYPES in _tensors.py.
var byType = [...]func(*Bridge, int64, *group, request) (done bool){
	begin[byte], begin[int8], begin[int16], begin[int32], begin[int64],
	begin[collective.Float16], begin[collective.BFloat16], begin[float32], begin[float64],
}

var errDestroyed = errors.New("the process group has been destroyed")

// Collective starts a call on tensors. It returns 1 if that has succeeded already,
// so that there is no operation to wait for.
func (b *Bridge) Collective(id int64, packed []byte) int64 {
	w := cast.Slice[int64](packed)
	g, begin := b.groups.get(w[0]), byType[w[1]]
	r := request{
		op: w[2], reduction: collective.Reduction(w[3]), peer: int(w[4]), tag: int(w[5]), wait: time.Duration(w[6]) * time.Millisecond,
		src: memory(w[7], w[8]), dst: memory(w[9], w[10]),
	}
	for _, count := range w[11:] {
		r.counts = append(r.counts, int(count))
	}
	if g == nil {
		b.fail(id, errDestroyed)
	} else if begin(b, id, g, r) {
		return 1
	}
	return 0
}

func begin[T collective.Element](b *Bridge, id int64, g *group, r request) (done bool) {
	switch ctx := context.Background(); r.op {
	case send:
		p := collective.StartSend(ctx, g.Group, cast.Slice[T](r.src), r.peer, r.tag)
		b.operations.put(id, &operation{done: p.Done(), outcome: func() ([]byte, error) { return nil, p.Wait() }})
		return false
	case recv:
		p := collective.StartRecv(ctx, g.Group, cast.Slice[T](r.dst), r.peer, r.tag)
		b.operations.put(id, &operation{done: p.Done(), timed: new(sync.Once), outcome: func() ([]byte, error) {
			source, err := p.Wait()
			return []byte(strconv.Itoa(source)), err
		}})
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	// Running on the caller's thread saves two switches, but Python cannot interrupt it.
	// So that is only for a call to which every rank has come.
	awaited := r.wait > 0 && r.op != allGatherBytes && (g.last == nil || isClosed(g.last.Done()))
	if awaited && g.AwaitRanks(r.wait) {
		_, err := run[T](g.Group, r)
		if err != nil {
			b.fail(id, err)
		}
		return err == nil
	}
	b.operations.put(id, startInOrder[T](g, r, awaited))
	return false
}

func startInOrder[T collective.Element](g *group, r request, awaited bool) *operation {
	var result []byte
	p := g.Start(func(g *collective.Group) (err error) {
		if !awaited {
			g.AwaitRanks(0)
		}
		result, err = run[T](g, r)
		return err
	})
	g.last = p
	return &operation{done: p.Done(), outcome: func() ([]byte, error) {
		err := p.Wait()
		return result, err
	}}
}

func run[T collective.Element](g *collective.Group, r request) (result []byte, err error) {
	ctx, src, dst := context.Background(), cast.Slice[T](r.src), cast.Slice[T](r.dst)
	switch r.op {
	case allReduce:
		return nil, collective.AllReduce(ctx, g, dst, r.reduction)
	case reduce:
		return nil, collective.Reduce(ctx, g, dst, r.reduction, r.peer)
	case broadcast:
		return nil, collective.Broadcast(ctx, g, dst, r.peer)
	case allGather:
		if r.counts == nil {
			copy(dst[g.Rank()*len(src):], src)
		} else {
			copy(dst[sum(r.counts[:g.Rank()]):], src)
		}
		return nil, collective.AllGather(ctx, g, dst, r.counts)
	case reduceScatter:
		return nil, collective.ReduceScatter(ctx, g, dst, r.counts, r.reduction)
	case gather:
		return nil, collective.Gather(ctx, g, dst, src, r.peer)
	case scatter:
		return nil, collective.Scatter(ctx, g, dst, src, r.peer)
	case allToAll:
		return nil, collective.AllToAllV(ctx, g, dst, r.counts[g.Size():], src, r.counts[:g.Size()])
	case allGatherBytes:
		return gatherBytes(ctx, g, r.src, int64(r.tag))
	}
	return nil, g.Barrier(ctx)
}

// gatherBytes returns each rank's length as an int64, and then each rank's bytes.
// Those are sparse tensors, of whose shape and type form is a digest.
func gatherBytes(ctx context.Context, g *collective.Group, own []byte, form int64) ([]byte, error) {
	pairs, lengths, counts := make([]int64, 2*g.Size()), make([]int64, g.Size()), make([]int, g.Size())
	pairs[2*g.Rank()], pairs[2*g.Rank()+1] = int64(len(own)), form
	if err := collective.AllGather(ctx, g, pairs, nil); err != nil {
		return nil, err
	}
	for rank := range counts {
		if pairs[2*rank+1] != pairs[1] {
			return nil, fault.Errorf(fault.Permanent, "ranks 0 and %d of the group disagree on the shape or type of a sparse tensor", rank)
		}
		lengths[rank], counts[rank] = pairs[2*rank], int(pairs[2*rank])
	}
	result := make([]byte, 8*len(lengths)+sum(counts))
	all := result[copy(result, cast.Slice[byte](lengths)):]
	copy(all[sum(counts[:g.Rank()]):], own)
	return result, collective.AllGather(ctx, g, all, counts)
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}
