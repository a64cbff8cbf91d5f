package bench

import (
	"context"

	"github.com/polaunch/polaunch/collective"
)

// A subject is a collective on float32, with rank 0 as any root.
type subject struct {
	sliced   bool // the buffer is cut into one equal slice for each rank
	separate bool // the result goes to a second buffer
	call     func(ctx context.Context, b *buffers) error
	// want returns element i of the result, if this rank gets one there.
	want func(b *buffers, i int) (float32, bool)
	// bus is the share of the buffer that crosses the busiest link, as in
	// nccl-tests. It makes the rate comparable with the hardware's.
	bus func(ranks float64) float64
}

// buffers are one rank's arguments.
type buffers struct {
	g                 *collective.Group
	in, out           []float32
	rank, ranks, each int
}

// value is element i of a rank's input. Sums of these are exact in any order.
func value(rank, i int) float32 { return float32(rank + i%7) }

func (b *buffers) sum(i int) float32 { return float32(b.ranks*(b.ranks-1)/2 + b.ranks*(i%7)) }

// mine returns the index, in a whole buffer, of element i of this rank's slice.
func (b *buffers) mine(i int) int { return b.rank*b.each + i }

func whole(float64) float64        { return 1 }
func others(ranks float64) float64 { return (ranks - 1) / ranks }

var subjects = map[string]subject{
	"allreduce": {
		call: func(ctx context.Context, b *buffers) error {
			return collective.AllReduce(ctx, b.g, b.in, collective.Sum)
		},
		want: func(b *buffers, i int) (float32, bool) { return b.sum(i), true },
		bus:  func(ranks float64) float64 { return 2 * others(ranks) },
	},
	"reduce": {
		call: func(ctx context.Context, b *buffers) error {
			return collective.Reduce(ctx, b.g, b.in, collective.Sum, 0)
		},
		want: func(b *buffers, i int) (float32, bool) { return b.sum(i), b.rank == 0 },
		bus:  whole,
	},
	"broadcast": {
		call: func(ctx context.Context, b *buffers) error { return collective.Broadcast(ctx, b.g, b.in, 0) },
		want: func(_ *buffers, i int) (float32, bool) { return value(0, i), true },
		bus:  whole,
	},
	"reducescatter": {
		sliced: true,
		call: func(ctx context.Context, b *buffers) error {
			return collective.ReduceScatter(ctx, b.g, b.in, nil, collective.Sum)
		},
		want: func(b *buffers, i int) (float32, bool) { return b.sum(i), i/b.each == b.rank },
		bus:  others,
	},
	"allgather": {
		sliced: true,
		call:   func(ctx context.Context, b *buffers) error { return collective.AllGather(ctx, b.g, b.in, nil) },
		want:   func(b *buffers, i int) (float32, bool) { return value(i/b.each, i), true },
		bus:    others,
	},
	"alltoall": {
		sliced: true, separate: true,
		call: func(ctx context.Context, b *buffers) error { return collective.AllToAll(ctx, b.g, b.out, b.in) },
		want: func(b *buffers, i int) (float32, bool) { return value(i/b.each, b.mine(i%b.each)), true },
		bus:  others,
	},
	"gather": {
		sliced: true, separate: true,
		call: func(ctx context.Context, b *buffers) error {
			return collective.Gather(ctx, b.g, b.out, b.in[:b.each], 0)
		},
		want: func(b *buffers, i int) (float32, bool) { return value(i/b.each, i%b.each), b.rank == 0 },
		bus:  others,
	},
	"scatter": {
		sliced: true, separate: true,
		call: func(ctx context.Context, b *buffers) error {
			return collective.Scatter(ctx, b.g, b.out[:b.each], b.in, 0)
		},
		want: func(b *buffers, i int) (float32, bool) { return value(0, b.mine(i)), i < b.each },
		bus:  others,
	},
	"sendrecv": {
		separate: true,
		call:     passAlong,
		want:     func(b *buffers, i int) (float32, bool) { return value((b.rank+b.ranks-1)%b.ranks, i), true },
		bus:      whole,
	},
	"barrier": {
		call: func(ctx context.Context, b *buffers) error { return b.g.Barrier(ctx) },
		bus:  whole,
	},
}

// passAlong sends to the next rank and receives from the one before.
func passAlong(ctx context.Context, b *buffers) error {
	sending := b.g.Start(func(g *collective.Group) error { return collective.Send(ctx, g, b.in, (b.rank+1)%b.ranks) })
	if err := collective.Recv(ctx, b.g, b.out, (b.rank+b.ranks-1)%b.ranks); err != nil {
		return err
	}
	return sending.Wait()
}
