package collective

import (
	"context"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/internal/fault"
)

// An offer tells a rank what another has for it.
const (
	offerOffset = iota
	offerLength
	offerLongest // the most that the sender has for any rank
	offerSize
)

// varyingState is AllToAllV's memory.
type varyingState struct {
	sent, received []int64
	pairs          []schedule.Pair
}

// runVarying is AllToAllV. An all-to-all of offers goes first. It checks the
// counts, says where data can be read in place, and settles the number of chunks.
func (g *group) runVarying(ctx context.Context, c *call) error {
	v, size := &g.varying, len(g.ranks)
	if v.pairs == nil {
		*v = varyingState{make([]int64, offerSize*size), make([]int64, offerSize*size), make([]schedule.Pair, size)}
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
		offer := v.sent[rank*offerSize:]
		offer[offerOffset], offer[offerLength], offer[offerLongest] = int64(pair.SendOff), int64(pair.SendLen), int64(longest)
	}
	offers := call{op: schedule.AllToAll, form: counting, typ: arith.Int64, in: bytesOf(v.sent), out: bytesOf(v.received)}
	if err := g.perform(ctx, &offers, offerSize, nil); err != nil {
		return err
	}
	for rank := range v.pairs {
		pair, offer := &v.pairs[rank], v.received[rank*offerSize:]
		if int(offer[offerLength]) != pair.RecvLen {
			return g.world.fail(fault.Errorf(fault.Permanent, "ranks disagree on alltoallv #%d: %s sends %d elements to %s, which expects %d",
				g.header.Seq, g.world.nameRanks(g.ranks[rank]), offer[offerLength], g.world.nameRanks(g.ranks[g.rank]), pair.RecvLen))
		}
		pair.PeerOff, longest = int(offer[offerOffset]), max(longest, int(offer[offerLongest]))
	}
	return g.perform(ctx, c, longest, v.pairs)
}
