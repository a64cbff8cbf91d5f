package collective

import (
	"slices"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/mesh"
	"github.com/polaunch/polaunch/collective/internal/schedule"
)

// transfer runs a Send from g.srcs or a Recv into g.dsts. For filled, see [mesh.Mesh.Recv].
func (g *group) transfer(s *schedule.Step, filled func()) (err error) {
	w := g.world
	member := w.memberOf[g.ranks[s.Peer]]
	stream := mesh.Stream{Group: g.id, From: uint32(s.Peer), To: uint32(g.rank), Slot: uint8(g.slot)}
	g.transferPeer.Store(int32(s.Peer) + 1)
	if s.Kind == schedule.Recv {
		err = w.mesh.Recv(w.ctx, member, stream, g.header.Signature, g.dsts, filled)
	} else {
		for _, part := range g.srcs {
			g.networkBytes.Add(int64(len(part)))
		}
		stream.From, stream.To = stream.To, stream.From
		err = w.mesh.Send(w.ctx, member, stream, g.header.Signature, g.srcs)
	}
	g.transferPeer.Store(0)
	g.transfers.Add(1)
	if err != nil {
		return g.networkError(s.Peer, err)
	}
	return nil
}

// pieceBytes of a message are added at a time, while they are in a near cache.
const pieceBytes = 128 << 10

// fuses reports whether the steps begin with a Recv of a long partial sum, and a
// Combine that adds it to others. No schedule adds a partial sum twice.
func (g *group) fuses(steps []schedule.Step) bool {
	if len(steps) < 2 || steps[0].Kind != schedule.Recv || steps[1].Kind != schedule.Combine || len(steps[0].Dst) != 1 {
		return false
	}
	sum := steps[0].Dst[0]
	return sum.Buf == schedule.Temp && sum.Len*g.wideSize > pieceBytes &&
		slices.Contains(steps[1].Src, sum) && !slices.Contains(steps[1].Dst, sum)
}

// recvAndCombine runs those two steps as one. Each piece of the message goes into the same
// memory, and is added before the next arrives.
func (g *group) recvAndCombine(c *call, recv, combine *schedule.Step) error {
	a, sum := &g.streamingCombine, recv.Dst[0]
	defer a.forget()
	a.dsts, a.srcs = g.resolve(a.dsts, combine.Dst), g.resolve(a.srcs, combine.Src)
	a.reducer, a.job, a.arriving = &g.reducer, g.job(c, combine), slices.Index(combine.Src, sum)
	a.room, a.done, a.total = a.srcs[a.arriving][:pieceBytes], 0, sum.Len
	g.dsts = g.dsts[:0]
	for left := sum.Len * g.wideSize; left > 0; left -= pieceBytes {
		g.dsts = append(g.dsts, a.room[:min(left, pieceBytes)])
	}
	return g.transfer(recv, a.add)
}

// A streamingCombine is a Combine that runs piece by piece.
type streamingCombine struct {
	reducer    *arith.Reducer
	job        arith.Job
	dsts, srcs [][]byte
	arriving   int    // the source that comes in pieces
	room       []byte // where each lies
	// done and total count elements.
	done, total int
	pieces      [][]byte
}

func (a *streamingCombine) add() {
	from, to := a.job.From.Size(), a.job.To.Size()
	n := min(pieceBytes/from, a.total-a.done)
	a.pieces = a.pieces[:0]
	for _, dst := range a.dsts {
		a.pieces = append(a.pieces, dst[a.done*to:][:n*to])
	}
	for _, src := range a.srcs {
		a.pieces = append(a.pieces, src[a.done*from:][:n*from])
	}
	dsts, srcs := a.pieces[:len(a.dsts)], a.pieces[len(a.dsts):]
	srcs[a.arriving] = a.room[:n*from]
	a.reducer.Reduce(a.job, dsts, srcs)
	a.done += n
}

// forget lets go of the caller's buffers.
func (a *streamingCombine) forget() {
	for _, list := range [][][]byte{a.dsts, a.srcs, a.pieces} {
		clear(list[:cap(list)])
	}
}
