package collective

import (
	"context"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/internal/fault"
)

// An entry tells a rank what another has for it.
const (
	entryOffset = iota
	entryLength
	entryLongest // the most that the sender has for any rank
	entrySize
)

// varyingState is AllToAllV's memory.
type varyingState struct {
	sent, received []int64
	pairs          []schedule.Pair
}

// runVarying is AllToAllV. An all-to-all of entries goes first. It checks the
// counts, says where data can be read in place, and settles the number of chunks.
func (g *group) runVarying(ctx context.Context, c *call) error {
	v, size := &g.varying, len(g.ranks)
	if v.pairs == nil {
		*v = varyingState{make([]int64, entrySize*size), make([]int64, entrySize*size), make([]schedule.Pair, size)}
	}
	countOf := func(counts []int, buffer []byte, rank int) int {
		if counts == nil {
			return len(buffer) / c.typ.Size() / size
		}
		return counts[rank]
	}
	var last schedule.Pair
	longest := 0
	for rank := range size {
		last = schedule.Pair{
			SendOff: last.SendOff + last.SendLen, SendLen: countOf(c.counts, c.in, rank),
			RecvOff: last.RecvOff + last.RecvLen, RecvLen: countOf(c.outCounts, c.out, rank),
		}
		v.pairs[rank], longest = last, max(longest, last.SendLen)
	}
	for rank, pair := range v.pairs {
		entry := v.sent[rank*entrySize:]
		entry[entryOffset], entry[entryLength], entry[entryLongest] = int64(pair.SendOff), int64(pair.SendLen), int64(longest)
	}
	exchange := call{op: schedule.AllToAll, form: counting, typ: arith.Int64, in: bytesOf(v.sent), out: bytesOf(v.received)}
	if err := g.perform(ctx, &exchange, entrySize, nil); err != nil {
		return err
	}
	for rank := range v.pairs {
		pair, entry := &v.pairs[rank], v.received[rank*entrySize:]
		if int(entry[entryLength]) != pair.RecvLen {
			return g.world.fail(fault.Errorf(fault.Permanent, "ranks disagree on alltoallv #%d: %s sends %d elements to %s, which expects %d",
				g.header.Seq, g.world.nameRanks(g.ranks[rank]), entry[entryLength], g.world.nameRanks(g.ranks[g.rank]), pair.RecvLen))
		}
		pair.PeerOff, longest = int(entry[entryOffset]), max(longest, int(entry[entryLongest]))
	}
	return g.perform(ctx, c, longest, v.pairs)
}
