package collective

import (
	"errors"
	"maps"
	"slices"
	"time"
)

var errGroupClosed = errors.New("the group is closed")

// totals keeps what a rank's closed groups had counted.
type totals struct {
	calls, sharedBytes, networkBytes int64
	busy                             time.Duration
}

// Close waits for the work given to Start, and frees this rank's part of the group.
// It sends nothing. Tagged receives that have no message yet fail, and any other
// operation that is still under way aborts the world. Subgroups stay open.
func (g *Group) Close() error {
	w := g.world
	if g.started != nil {
		if err := g.awaitStarted(w.ctx); err != nil {
			return err
		}
	}
	w.matcher.cancel(func(r *Receive) bool { return r.group == g.group }, errGroupClosed)
	g.childrenMu.Lock()
	channels, sending := slices.Collect(maps.Values(g.channels)), len(g.sends) > 0
	g.childrenMu.Unlock()
	if sending {
		return g.misuse("close", "a message that it sent has not been received")
	}
	for _, c := range channels {
		if err := c.release(); err != nil {
			return err
		}
	}
	return g.release()
}

func (g *group) release() error {
	if !g.running.TryLock() {
		return g.misuse("close", "an operation is under way")
	}
	defer g.running.Unlock()
	w := g.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if g.closed || w.unmapped {
		return nil
	}
	g.closed = true
	w.groups = slices.DeleteFunc(slices.Clone(w.groups), func(other *group) bool { return other == g })
	seen, sum := g.snapshot(), &w.retired[g.ranks[g.rank]-w.first[w.config.Index]]
	sum.calls += int64(seen.header.Seq)
	sum.busy += seen.busy
	sum.sharedBytes += seen.sharedBytes
	sum.networkBytes += g.networkBytes.Load()
	if g.endpoint != nil {
		g.endpoint.Detach()
	}
	if w.mesh != nil {
		w.mesh.Forget(g.id, g.rank)
	}
	return nil
}
