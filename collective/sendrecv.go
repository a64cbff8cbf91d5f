package collective

import (
	"context"
	"fmt"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/schedule"
)

// sendRecv is Send and Recv: a broadcast in a hidden group of the two ranks, one for
// each direction. It has every collective's checks, deadline and fast paths.
func (g *Group) sendRecv(ctx context.Context, from, to int, typ arith.Type, data []byte) error {
	if other := from + to - g.rank; other < 0 || other >= g.Size() || other == g.rank {
		return g.misuse("send/recv", fmt.Sprintf("%d is not another of the group's %d ranks", other, g.Size()))
	}
	g.childrenMu.Lock()
	pair := g.pairs[[2]int{from, to}]
	if pair == nil {
		pair = g.child(hash(g.id, "pair", from, to), []int{from, to})
		g.pairs[[2]int{from, to}] = pair
	}
	g.childrenMu.Unlock()
	return pair.run(ctx, &call{op: schedule.Broadcast, form: message, typ: typ, in: data, out: data})
}
