package collective

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Pending is work begun by Group.Start.
type Pending struct {
	done chan struct{}
	err  error
}

// Start runs f in the background, after the work started on g before it, and
// makes any operations asynchronous. f must use the Group that it is given.
//
// Started operations keep their place in the group's order: they match other
// ranks' blocking calls, and a later operation on g, other than Send or Recv,
// first waits for them. An error from f aborts the world.
func (g *Group) Start(f func(g *Group) error) *Pending {
	p, before := &Pending{done: make(chan struct{})}, g.started
	g.started = p
	go func() {
		defer close(p.done)
		if before != nil {
			<-before.done
		}
		if p.err = f(&Group{group: g.group}); p.err != nil {
			g.world.Abort(p.err)
		}
	}()
	return p
}

// Done is closed when the work is done.
func (p *Pending) Done() <-chan struct{} { return p.done }

// Wait returns the work's error once it is done. Until then, the buffers that
// it uses are not the caller's to touch.
func (p *Pending) Wait() error {
	<-p.done
	return p.err
}

// AwaitRanks waits for about limit at most, and reports whether all ranks have made
// this call too. Their next operation then waits for nobody who is late, so a caller
// that must stay responsive can run it at once, and otherwise gives it to Start.
//
// Every rank calls it before the same operations. Across hosts it reports false at once.
func (g *Group) AwaitRanks(limit time.Duration) bool {
	if !g.running.TryLock() {
		return false
	}
	defer g.running.Unlock()
	if g.closed || g.world.err() != nil || g.endpoint == nil && g.attach() != nil {
		return false // the operation will say why
	}
	return len(g.layout.Ranks) == 1 && g.endpoint.Await(limit)
}

// OneHost reports whether all the group's ranks share memory.
func (g *Group) OneHost() bool {
	w := g.world
	return !slices.ContainsFunc(g.ranks, func(rank int) bool { return !w.inNode(w.memberOf[rank]) })
}

func (g *Group) awaitStarted(ctx context.Context) error {
	w := g.world
	ticker := time.NewTicker(w.tick())
	defer ticker.Stop()
	// The watchdog times started operations. This times work that makes none,
	// such as a function that waits for itself by using the outer group.
	for idle := time.Duration(0); idle <= g.opTimeout(); idle += w.tick() {
		select {
		case <-g.started.done:
			g.started = nil
			return nil
		case <-w.ctx.Done():
			return context.Cause(w.ctx)
		case <-ctx.Done():
			return w.giveUp(fmt.Errorf("waiting for started work: %w", ctx.Err()))
		case <-ticker.C:
			if w.Status()[g.ranks[g.rank]-w.first[w.config.Index]].Active {
				idle = 0
			}
		}
	}
	return g.misuse("an operation", "work given to Start has not ended; it must use the Group passed to it")
}
