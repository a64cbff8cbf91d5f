package collective

import (
	"context"

	"github.com/polaunch/polaunch/collective/internal/schedule"
)

// AllReduce replaces data, on every rank, with the reduction of all ranks' data.
func AllReduce[T Element](ctx context.Context, g *Group, data []T, r Reduction) error {
	return g.run(ctx, &call{op: schedule.AllReduce, typ: typeOf[T](), reduction: r, in: bytesOf(data), out: bytesOf(data)})
}

// Reduce replaces the root's data with the reduction of all ranks' data. The
// other ranks' data does not change.
func Reduce[T Element](ctx context.Context, g *Group, data []T, r Reduction, root int) error {
	return g.run(ctx, &call{op: schedule.Reduce, typ: typeOf[T](), reduction: r, root: root, in: bytesOf(data), out: bytesOf(data)})
}

// ReduceScatter cuts data into consecutive slices of counts[0], counts[1], ...
// elements, and replaces slice i on rank i with the reduction of all ranks'
// slice i. The other slices do not change. Nil counts mean equal slices.
func ReduceScatter[T Element](ctx context.Context, g *Group, data []T, counts []int, r Reduction) error {
	return g.run(ctx, &call{op: schedule.ReduceScatter, typ: typeOf[T](), reduction: r, counts: counts, in: bytesOf(data), out: bytesOf(data)})
}

// AllGather cuts data as ReduceScatter does, and copies slice i of rank i to
// slice i of every rank.
func AllGather[T Element](ctx context.Context, g *Group, data []T, counts []int) error {
	return g.run(ctx, &call{op: schedule.AllGather, typ: typeOf[T](), counts: counts, in: bytesOf(data), out: bytesOf(data)})
}

// Broadcast copies the root's data to every rank's.
func Broadcast[T Element](ctx context.Context, g *Group, data []T, root int) error {
	return g.run(ctx, &call{op: schedule.Broadcast, typ: typeOf[T](), root: root, in: bytesOf(data), out: bytesOf(data)})
}

// Gather joins all ranks' src, which have one length, in the root's dst. Only
// the root needs a dst.
func Gather[T Element](ctx context.Context, g *Group, dst, src []T, root int) error {
	return g.run(ctx, &call{op: schedule.Gather, typ: typeOf[T](), root: root, in: bytesOf(src), out: bytesOf(dst)})
}

// Scatter cuts the root's src into equal slices and copies slice i to rank i's
// dst. Only the root needs a src.
func Scatter[T Element](ctx context.Context, g *Group, dst, src []T, root int) error {
	return g.run(ctx, &call{op: schedule.Scatter, typ: typeOf[T](), root: root, in: bytesOf(src), out: bytesOf(dst)})
}

// AllToAll cuts dst and src into equal slices, and copies slice j of rank i's
// src to slice i of rank j's dst. The two must not overlap.
func AllToAll[T Element](ctx context.Context, g *Group, dst, src []T) error {
	return g.run(ctx, &call{op: schedule.AllToAll, typ: typeOf[T](), in: bytesOf(src), out: bytesOf(dst)})
}

// AllToAllV is AllToAll with slices of the given lengths, any of which may be
// zero. Rank i's srcCounts[j] must equal rank j's dstCounts[i].
func AllToAllV[T Element](ctx context.Context, g *Group, dst []T, dstCounts []int, src []T, srcCounts []int) error {
	return g.run(ctx, &call{
		op: schedule.AllToAll, form: varying, typ: typeOf[T](),
		in: bytesOf(src), counts: srcCounts, out: bytesOf(dst), outCounts: dstCounts,
	})
}

// Barrier returns when every rank has called it.
func (g *Group) Barrier(ctx context.Context) error {
	return g.run(ctx, &call{op: schedule.Barrier})
}

// Send copies data to the rank to, and returns once that rank has called Recv
// with the same type and length. Messages from one rank to another keep their
// order, and are independent of the group's other operations. Where two ranks
// send to each other, give each Send to Group.Start.
func Send[T Element](ctx context.Context, g *Group, data []T, to int) error {
	return g.sendRecv(ctx, g.Rank(), to, typeOf[T](), bytesOf(data))
}

// Recv fills data from the next Send of the rank from to this one.
func Recv[T Element](ctx context.Context, g *Group, data []T, from int) error {
	return g.sendRecv(ctx, from, g.Rank(), typeOf[T](), bytesOf(data))
}
