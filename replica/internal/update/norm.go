package update

import (
	"cmp"
	"context"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/kernel"
)

// norms measures flat buffers that are spread over the replicas. Each replica
// sums the squares of the blocks that it owns, one all-gather gives all those
// sums to everyone, and each adds them in the order of (tensor, group, block).
//
// A rank's part of the table is its flag, then a column of sums for each buffer.
type norms struct {
	plan    *Plan
	group   *collective.Group
	kernels kernel.Set
	buffers [][]float32
	table   []float32
	counts  []int
	flags   []int // each rank's place in the table
	own     []sums
	tensors [][]sums // by tensor, in the order of addition
}

// sums places a span's block sums in the table: buffer b's start at at+b*stride.
type sums struct {
	span
	at, stride int
}

func (s sums) in(table []float32, buffer int) []float32 {
	return table[s.at+buffer*s.stride:][:ceilDiv(s.len, blockLen)]
}

func newNorms(p *Plan, g *collective.Group, k kernel.Set, buffers ...[]float32) *norms {
	n := &norms{plan: p, group: g, kernels: k, buffers: buffers, tensors: make([][]sums, len(p.tensors))}
	size := 0
	for rank := range p.cfg.Replicas {
		spans, blocks := p.owned(rank), 0
		for _, s := range spans {
			blocks += ceilDiv(s.len, blockLen)
		}
		at := size + 1
		for _, s := range spans {
			placed := sums{span: s, at: at, stride: blocks}
			n.tensors[s.tensor] = append(n.tensors[s.tensor], placed)
			if rank == g.Rank() {
				n.own = append(n.own, placed)
			}
			at += ceilDiv(s.len, blockLen)
		}
		n.flags, n.counts = append(n.flags, size), append(n.counts, 1+blocks*len(buffers))
		size += n.counts[rank]
	}
	for _, list := range n.tensors {
		slices.SortFunc(list, func(a, b sums) int { return cmp.Or(a.group-b.group, a.offset-b.offset) })
	}
	n.table = make([]float32, size)
	return n
}

// measure exchanges the sums, and reports whether any replica raised its flag.
func (n *norms) measure(ctx context.Context, flag bool) (bool, error) {
	for _, s := range n.own {
		for b, buffer := range n.buffers {
			n.kernels.BlockSquares(s.in(n.table, b), n.plan.of(buffer, s.span))
		}
	}
	own := &n.table[n.flags[n.group.Rank()]]
	if *own = 0; flag {
		*own = 1
	}
	if err := collective.AllGather(ctx, n.group, n.table, n.counts); err != nil {
		return false, err
	}
	return slices.ContainsFunc(n.flags, func(at int) bool { return n.table[at] != 0 }), nil
}

// allGroups stands for the values of all of a per-replica variable's groups.
const allGroups = -1

// squares returns the measured sum of squares of one group's value of a tensor.
func (n *norms) squares(buffer, tensor, group int) float64 {
	var total float64
	for _, s := range n.tensors[tensor] {
		if group == allGroups || s.group == group {
			for _, x := range s.in(n.table, buffer) {
				total += float64(x)
			}
		}
	}
	return total
}
