package ops

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Cost is what one run of an op asks of the device.
type Cost struct {
	FLOPs, Syncs, HostCopies int64
	// The bytes that cross between tiles, to or from the host, and between replicas.
	Exchange, Host, Link int64
	// Temporary is the bytes that it needs only while it runs.
	Temporary int64
}

// The cost model. Only the exchange rate follows published figures; the rest are round guesses,
// good for comparing two plans and not for predicting hardware.
const (
	exchangeBytesPerTile = 4 // in one cycle
	syncCycles           = 200
	hostCopyCycles       = 10_000
	hostBytesPerCycle    = 8
	linkBytesPerCycle    = 48
	elementFLOPs         = 8 // what an element costs outside the matrix unit
)

// Cycles estimates work that is spread evenly over the tiles.
func (c Cost) Cycles(t ir.Target, half bool) int64 {
	tiles, rate := int64(t.Tiles), int64(t.FloatFLOPs)
	if half {
		rate = int64(t.HalfFLOPs)
	}
	return c.Syncs*syncCycles + c.Exchange/(exchangeBytesPerTile*tiles) + c.FLOPs/(rate*tiles) +
		c.HostCopies*hostCopyCycles + c.Host/hostBytesPerCycle + c.Link/linkBytesPerCycle
}

// Cost applies the op's cost rule.
func (o Op) Cost() Cost {
	if rule := Of(o.Kind).Cost; rule != nil {
		return rule(o)
	}
	return Cost{Syncs: 1, Exchange: o.Bytes(), FLOPs: o.Bytes() / 4 * elementFLOPs}
}

// Cycles estimates one run of the op.
func (o Op) Cycles(t ir.Target) int64 {
	return o.Cost().Cycles(t, len(o.In) > 0 && o.in(0).DType.Half())
}

// Bytes is the size of all that the op reads and writes.
func (o Op) Bytes() (bytes int64) {
	if Is(o.Kind, View) {
		return 0
	}
	for _, v := range slices.Concat(o.In, o.Out) {
		bytes += o.Graph.Values[v].Bytes()
	}
	return bytes
}

func noCost(Op) Cost { return Cost{} }
