package collective

import (
	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/internal/kernel"
)

// memory resolves a schedule's references.
type memory struct {
	place       int
	scratchSize int // of one Stage or Acc
	slots       int
	ins, outs   [][]byte // by place; other ranks' only if shared
	temps       [][]byte // by slot

	// These describe the running batch.
	slot, size, wideSize int
	dsts, srcs           [][]byte
	moved                int64 // bytes read from or written to other ranks
}

// prepare returns the bytes of shared scratch that a rank needs.
func (m *memory) prepare(l *schedule.Layout, rank int) int {
	localRanks := len(l.Ranks[l.Node[rank]])
	m.place, m.slots = l.Place[rank], l.Slots()
	m.scratchSize = (l.ScratchBytes() + 63) &^ 63
	m.ins, m.outs, m.temps = make([][]byte, localRanks), make([][]byte, localRanks), make([][]byte, m.slots)
	return 2 * m.slots * m.scratchSize
}

func (g *group) resolve(list [][]byte, refs []schedule.Ref) [][]byte {
	list = list[:0]
	for _, r := range refs {
		var area []byte
		size := g.size
		switch r.Buf {
		case schedule.In:
			area = g.ins[r.Place]
		case schedule.Out:
			area = g.outs[r.Place]
		case schedule.Stage:
			area = g.endpoint.Scratch(r.Place)[g.slot*g.scratchSize:][:g.scratchSize]
		case schedule.Acc:
			area, size = g.endpoint.Scratch(r.Place)[(g.slots+g.slot)*g.scratchSize:][:g.scratchSize], g.wideSize
		case schedule.Temp:
			area, size = g.temps[g.slot], g.wideSize
		}
		list = append(list, area[r.Off*size:(r.Off+r.Len)*size])
		if r.Place != g.place {
			g.moved += int64(r.Len * size)
		}
	}
	return list
}

// execute runs the steps of the call that the planner has begun.
func (g *group) execute(c *call, plan *schedule.Call) error {
	g.ins[g.place], g.outs[g.place] = c.in, c.out
	g.size, g.wideSize = plan.Size, plan.WideSize
	defer g.endCall()
	compared, sharing := false, schedule.Private
	for {
		batch := g.planner.Next(sharing)
		if batch == nil {
			return nil
		}
		g.slot = batch.Slot
		if need := batch.Temp * g.wideSize; need > len(g.temps[g.slot]) {
			g.temps[g.slot] = make([]byte, (need+63)&^63) // whole lines are aligned for any type
		}
		for i := 0; i < len(batch.Steps); i++ {
			var err error
			if steps := batch.Steps[i:]; g.fuses(steps) {
				err = g.recvAndCombine(c, &steps[0], &steps[1])
				i++
			} else {
				err = g.step(c, &steps[0])
			}
			if err == nil && !compared && batch.Steps[i].Kind == schedule.Sync {
				compared = true
				sharing, err = g.compare()
				g.prefetch(len(c.in))
			}
			if err != nil {
				return err
			}
		}
	}
}

// smallCall is the length up to which latency, and not copying, is a call's cost.
const smallCall = 4 << 10

// prefetch expects a small call to be followed by another. The node's ranks have all ended the one before.
func (g *group) prefetch(bytes int) {
	if bytes <= smallCall {
		next := (g.slot + 1) & (g.slots - 1)
		g.endpoint.Prefetch(g.header.Seq+1, g.endpoint.Scratch(g.place)[next*g.scratchSize:][:bytes])
	}
}

// endCall lets go of the caller's buffers.
func (g *group) endCall() {
	g.ins[g.place], g.outs[g.place] = nil, nil
	clear(g.dsts[:cap(g.dsts)])
	clear(g.srcs[:cap(g.srcs)])
}

func (g *group) step(c *call, s *schedule.Step) error {
	g.dsts, g.srcs = g.resolve(g.dsts, s.Dst), g.resolve(g.srcs, s.Src)
	switch s.Kind {
	case schedule.Sync:
		if !g.endpoint.Sync() {
			return g.world.err()
		}
	case schedule.Copy:
		if s.Dst[0].Buf == schedule.Stage || !g.world.arena.Same(g.dsts[0], g.srcs[0]) { // as they are in a common buffer
			copy(g.dsts[0], g.srcs[0])
		}
	case schedule.Combine:
		g.reducer.Reduce(g.job(c, s), g.dsts, g.srcs)
	case schedule.Send, schedule.Recv:
		return g.transfer(s, nil)
	}
	return nil
}

var kernelOps = [...]kernel.Op{
	Sum: kernel.OpSum, Mean: kernel.OpSum, Product: kernel.OpProduct, Min: kernel.OpMin, Max: kernel.OpMax,
	And: arith.OpAnd, Or: arith.OpOr, Xor: arith.OpXor,
}

func (g *group) job(c *call, s *schedule.Step) arith.Job {
	job := arith.Job{Op: kernelOps[c.reduction], Divisor: 1, From: c.typ, To: c.typ}
	if s.Final && c.reduction == Mean {
		job.Divisor = len(g.ranks)
	}
	if s.Src[0].Buf.Wide() {
		job.From = c.typ.Wide()
	}
	if s.Dst[0].Buf.Wide() {
		job.To = c.typ.Wide()
	}
	return job
}

// compare checks the calls of the node's ranks against this one's, and finds
// their buffers if all are in shared memory.
func (g *group) compare() (sharing schedule.Sharing, err error) {
	sharing = schedule.Common
	for place := range g.ins {
		theirs := g.endpoint.Call(place, g.header.Seq)
		switch {
		case theirs.Signature != g.header.Signature:
			return sharing, g.disagree(g.header)
		case theirs.In < 0 || theirs.Out < 0:
			sharing = schedule.Private
		case theirs.Out != g.header.Out:
			sharing = min(sharing, schedule.Shared)
		}
		if sharing == schedule.Private || place == g.place {
			continue
		}
		if g.ins[place], err = g.world.arena.Bytes(int(theirs.In), int(theirs.InLen)); err == nil {
			g.outs[place], err = g.world.arena.Bytes(int(theirs.Out), int(theirs.OutLen))
		}
		if err != nil {
			return sharing, g.world.giveUp(err)
		}
	}
	return sharing, nil
}
