package collective

import (
	"context"
	"fmt"

	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/collective/internal/shm"
	"github.com/polaunch/polaunch/internal/fault"
)

// run is the one way into an operation.
func (g *Group) run(ctx context.Context, c *call) error {
	if g.started != nil {
		if err := g.awaitStarted(ctx); err != nil {
			return err
		}
	}
	if !g.running.TryLock() {
		return g.misuse(c.op.String(), "another goroutine is using the group; give each its own, from Split")
	}
	defer g.running.Unlock()
	if err := g.world.err(); err != nil {
		return err
	}
	if g.closed {
		return g.misuse(c.op.String(), "the group is closed")
	}
	count, err := c.check(g.rank, len(g.ranks))
	if err != nil {
		return g.misuse(c.op.String(), err.Error())
	}
	if g.endpoint == nil {
		if err := g.attach(); err != nil {
			return g.world.giveUp(err)
		}
	}
	if c.form == varying {
		return g.runVarying(ctx, c)
	}
	return g.perform(ctx, c, count, nil)
}

// misuse ends the world over a bad call, for which the other ranks would wait.
func (g *group) misuse(op, problem string) error {
	return g.world.giveUp(fault.Errorf(fault.Permanent, "%s by %s: %s", op, g.world.nameRanks(g.ranks[g.rank]), problem))
}

// perform announces a valid call, and runs its schedule.
func (g *group) perform(ctx context.Context, c *call, count int, pairs []schedule.Pair) error {
	w := g.world
	g.announce(ctx, c, count)
	defer g.leave()
	if ctx.Err() != nil {
		return g.cancelled(ctx, g.header)
	}
	var plan schedule.Call // a literal would be built aside and copied, which stalls a small call
	plan.Op, plan.Count, plan.Pairs, plan.Root = c.op, count, pairs, c.root
	plan.Size, plan.WideSize, plan.Levels = c.typ.Size(), c.typ.Size(), w.policy.Levels[c.op]
	if pairs == nil {
		plan.Counts = c.counts
	}
	if c.op.Reduces() {
		plan.WideSize = c.typ.Wide().Size()
	}
	if w.policy.Notices[c.op] != "" && g.ranks[g.rank] == 0 && c.form != message {
		w.notice(c.op)
	}
	g.planner.Begin(&plan)
	if err := g.execute(c, &plan); err != nil {
		return err
	}
	// A rank that gave up may have changed its buffer while this one read it.
	if w.arena.Failed() {
		return w.err()
	}
	g.endpoint.End(g.header.Seq)
	return nil
}

func (g *group) announce(ctx context.Context, c *call, count int) {
	arena := g.world.arena
	h := shm.Call{
		Seq: g.header.Seq + 1, Count: int64(count), Root: int32(c.root),
		Op: uint8(c.op), Form: uint8(c.form), Type: uint8(c.typ), Reduction: uint8(c.reduction),
		In: int64(arena.Offset(c.in)), InLen: int64(len(c.in)), Out: int64(arena.Offset(c.out)), OutLen: int64(len(c.out)),
	}
	if c.form == varying {
		sign(&h, g.world.configDigest, nil)
	} else {
		sign(&h, g.world.configDigest, c.counts)
	}
	g.endpoint.Begin(&h)
	g.enter(ctx, &h)
}

func (g *group) cancelled(ctx context.Context, h shm.Call) error {
	err := ctx.Err()
	if cause := context.Cause(ctx); cause.Error() != err.Error() {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	if late := g.awaited(); len(late) > 0 {
		return g.world.giveUp(fmt.Errorf("%s, waiting for %s: %w", describe(h), g.world.nameRanks(late...), err))
	}
	return g.world.giveUp(fmt.Errorf("%s: %w", describe(h), err))
}

func (w *World) notice(op schedule.Op) {
	w.noticed[op].Do(func() {
		w.config.Logger.Warn().Msgf("the algorithm %s does not apply to %v; choosing automatically", w.policy.Notices[op], op)
	})
}
