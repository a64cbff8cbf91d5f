package collective

import (
	"context"
	"fmt"
	"sync"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/schedule"
)

// A channel is a hidden group of two ranks, in which a message is a broadcast. So it
// has every collective's checks, deadline and fast paths.
type channel struct {
	*Group
	// inUse is held during a tagged message.
	inUse sync.Mutex
}

// Channel 0 of each direction carries Send and Recv. Tagged messages take the others.
type channelKey struct{ from, to, number int }

func (g *group) channel(key channelKey) *channel {
	g.childrenMu.Lock()
	defer g.childrenMu.Unlock()
	c := g.channels[key]
	if c == nil {
		c = &channel{Group: g.child(hash(g.id, "channel", key), []int{key.from, key.to})}
		c.owner, g.channels[key] = g, c
	}
	return c
}

func (c *channel) carry(ctx context.Context, typ arith.Type, data []byte) error {
	return c.run(ctx, &call{op: schedule.Broadcast, form: message, typ: typ, in: data, out: data})
}

func (g *group) checkPeer(peer int) error {
	if peer < 0 || peer >= len(g.ranks) || peer == g.rank {
		return g.misuse("send/recv", fmt.Sprintf("%d is not another of the group's %d ranks", peer, len(g.ranks)))
	}
	return nil
}

func (g *Group) sendRecv(ctx context.Context, from, to int, typ arith.Type, data []byte) error {
	if err := g.checkPeer(from + to - g.rank); err != nil {
		return err
	}
	return g.channel(channelKey{from, to, 0}).carry(ctx, typ, data)
}
