package bench

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
)

const batches = 5

func callsInBatch(bytes int) int {
	switch {
	case bytes <= 64<<10:
		return 200
	case bytes <= 4<<20:
		return 20
	}
	return 3
}

// measure checks one size and times it: the median of five batches of calls
// between barriers, for each call, on the slowest rank.
func (o Options) measure(ctx context.Context, g *collective.Group, size int) (r result, err error) {
	s, n := subjects[o.Collective], size/elementSize
	b := &buffers{g: g, rank: g.Rank(), ranks: g.Size(), each: max(1, n/g.Size())}
	if s.sliced {
		n = b.each * b.ranks
	}
	total := n
	if s.separate {
		total *= 2
	}
	memory, err := o.allocate(g, total)
	if err != nil {
		return r, err
	}
	b.in, b.out = memory[:n], memory[total-n:]
	if err := s.check(ctx, b); err != nil {
		return r, err
	}
	r.Bytes, r.Algorithm = n*elementSize, g.Algorithm()
	if o.Collective == "sendrecv" { // it runs apart from the group's collectives
		r.Algorithm = "direct"
	}
	seconds, err := s.time(ctx, b, cmp.Or(int(o.Calls), callsInBatch(r.Bytes)))
	if err != nil {
		return r, err
	}
	collective.Free(g, memory)
	r.MedianMicros = seconds * 1e6
	r.BusRate = r.rate() * s.bus(float64(b.ranks))
	return r, nil
}

func (o Options) allocate(g *collective.Group, n int) ([]float32, error) {
	if o.Private {
		return make([]float32, n), nil
	}
	return collective.Alloc[float32](g, n)
}

func (s subject) check(ctx context.Context, b *buffers) error {
	for i := range b.in {
		b.in[i] = value(b.rank, i)
	}
	if err := s.call(ctx, b); err != nil {
		return err
	}
	for i, got := range b.out {
		if want, defined := s.want(b, i); defined && got != want {
			return fault.Errorf(fault.Permanent, "bench: rank %d has %v at element %d of %d, and should have %v", b.rank, got, i, len(b.out), want)
		}
	}
	return nil
}

func (s subject) time(ctx context.Context, b *buffers, calls int) (seconds float64, err error) {
	perCall := make([]float64, batches)
	for batch := range perCall {
		if err := b.g.Barrier(ctx); err != nil {
			return 0, err
		}
		start := time.Now()
		for range calls {
			if err := s.call(ctx, b); err != nil {
				return 0, err
			}
		}
		perCall[batch] = time.Since(start).Seconds() / float64(calls)
	}
	err = collective.AllReduce(ctx, b.g, perCall, collective.Max)
	slices.Sort(perCall)
	return perCall[batches/2], err
}
