package compile

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// The cost model. Only the exchange rate follows published figures; the rest are round guesses,
// good for comparing two plans and not for predicting hardware.
const (
	exchangeBytesPerTile = 4      // in one cycle
	syncCycles           = 200    // for each op or piece
	hostCopyCycles       = 10_000 // for each transfer to or from the host
	hostBytesPerCycle    = 8
	linkBytesPerCycle    = 48
	elementFLOPs         = 8 // what an element costs outside the matrix unit
)

func operandBytes(g *ir.Graph, op *ir.Op) (bytes int64) {
	if op.Kind.View() || op.Kind == ir.Finish {
		return 0
	}
	for _, v := range slices.Concat(op.In, op.Out) {
		bytes += g.Values[v].Bytes()
	}
	return bytes
}

// opCycles estimates one op, spread evenly over the tiles: a sync, an exchange, then the arithmetic.
func opCycles(g *ir.Graph, op *ir.Op, t ir.Target) int64 {
	moved := operandBytes(g, op)
	flops, pieces := moved/4*elementFLOPs, int64(1)
	switch op.Kind {
	case ir.Reshape, ir.Detach, ir.Finish:
		return 0
	case ir.Infeed, ir.Outfeed, ir.HostCallback:
		return hostCopyCycles + moved/hostBytesPerCycle
	case ir.CrossReplicaSum:
		return syncCycles + moved/linkBytesPerCycle
	case ir.MatMul:
		batch, m, k, n := g.Product(op)
		flops, pieces = 2*int64(batch*m)*int64(k*n), int64(pieceCount(g, op))
		moved = int64(batch) * pieces * temporaryBytes(g, op)
	case ir.Attention, ir.AttentionGrad:
		qkv := g.Values[op.In[len(op.In)-1]].Shape
		flops = int64(len(op.In)) * int64(qkv.Len()) * int64(qkv[1])
	}
	rate := t.FloatFLOPs
	if len(op.In) > 0 && g.Values[op.In[0]].DType.Half() {
		rate = t.HalfFLOPs
	}
	tiles := int64(t.Tiles)
	return pieces*syncCycles + moved/(exchangeBytesPerTile*tiles) + flops/(int64(rate)*tiles)
}

// updateCycles estimates one weight update over all of a replica's IPUs.
func updateCycles(memory []ir.Memory, cfg Config) (total int64) {
	replicas := int64(cfg.Update.Replicas)
	for _, m := range memory {
		touched := m.Weights + m.Gradients + m.State + m.Remote
		work := syncCycles + touched/int64(exchangeBytesPerTile*cfg.Target.Tiles)
		transfers := 2*m.Remote/hostBytesPerCycle + 2*m.Gradients*(replicas-1)/replicas/linkBytesPerCycle
		switch cfg.UpdateSchedule {
		case "serial":
			total += work + transfers
		case "overlap_memory":
			total = max(total, work+transfers)
		default:
			total = max(total, work, transfers)
		}
	}
	return total
}
