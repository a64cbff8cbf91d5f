package embedding

import (
	"context"
	"slices"

	"github.com/polaunch/polaunch/collective"
)

// exchange is the two buffers of an all-to-all, each holding a bucket for every peer and table.
type exchange[T collective.Element] struct{ out, in buckets[T] }

type buckets[T collective.Element] struct {
	data   []T
	starts []int // by peer and table, then the end
	counts []int // by peer
}

// arrange sizes the buffer for buckets of keys[peer*len(tables)+table] keys, each
// width values long. Its memory is kept from step to step, and is not cleared.
func (b *buckets[T]) arrange(tables []*table, keys []int64, width func(peer int, t *table) int) {
	b.starts, b.counts = append(b.starts[:0], 0), b.counts[:0]
	total := 0
	for peer := range len(keys) / len(tables) {
		before := total
		for _, t := range tables {
			total += int(keys[len(b.starts)-1]) * width(peer, t)
			b.starts = append(b.starts, total)
		}
		b.counts = append(b.counts, total-before)
	}
	b.data = resize(b.data, total)
}

func (b *buckets[T]) bucket(peer int, t *table) []T {
	i := peer*((len(b.starts)-1)/len(b.counts)) + t.index
	return b.data[b.starts[i]:b.starts[i+1]]
}

func (e *exchange[T]) run(ctx context.Context, g *collective.Group) error {
	if g.Size() == 1 {
		copy(e.in.data, e.out.data)
		return nil
	}
	return collective.AllToAllV(ctx, g, e.in.data, e.in.counts, e.out.data, e.out.counts)
}

// resize returns n elements of no particular value, in s's memory if they fit.
func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
