package collective

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/polaunch/polaunch/collective/internal/mesh"
	"github.com/polaunch/polaunch/collective/internal/shm"
	"github.com/polaunch/polaunch/internal/fault"
)

const (
	defaultOpTimeout = 30 * time.Minute

	checkEvery = time.Second // whether the peers of a stalled operation live and agree
	warnAfter  = time.Minute // and again after twice as long, and so on
)

// tick is the watchdog's period, which is longer where many processes have one.
func (w *World) tick() time.Duration {
	return 50*time.Millisecond + 2*time.Millisecond*time.Duration(len(w.hostMembers(w.config.Index)))
}

// SetOpTimeout replaces Config.OpTimeout in this process, also for operations
// under way. Zero or less restores the default.
func (w *World) SetOpTimeout(timeout time.Duration) {
	if timeout <= 0 {
		timeout = defaultOpTimeout
	}
	w.timeout.Store(int64(timeout))
}

// OpTimeout returns the timeout of the groups that have none of their own.
func (w *World) OpTimeout() time.Duration { return time.Duration(w.timeout.Load()) }

// SetOpTimeout gives this rank's operations on the group a timeout of their own.
// Zero or less restores the world's.
func (g *Group) SetOpTimeout(timeout time.Duration) { g.timeout.Store(int64(max(timeout, 0))) }

func (g *group) opTimeout() time.Duration {
	return cmp.Or(time.Duration(cmp.Or(g.owner, g).timeout.Load()), g.world.OpTimeout())
}

// A stall is the watchdog's memory of one group.
type stall struct {
	progress        [3]uint64
	length          time.Duration // without progress
	checked, warned time.Duration // the length when that was last done
	probing         atomic.Bool
}

// watch is the world's watchdog. Operations set no timers and poll no contexts,
// which keeps them fast; this goroutine ends the world when one should not go on.
// It counts ticks and not the clock, so time spent under Ctrl-Z does not count.
func (w *World) watch() {
	tick := w.tick()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for w.err() == nil {
		select {
		case <-w.ctx.Done():
		case <-ticker.C:
			for _, g := range w.allGroups() {
				g.checkProgress(tick)
			}
		}
	}
}

func (g *group) checkProgress(tick time.Duration) {
	seen, s := g.snapshot(), &g.stall
	if seen.ctx == nil {
		return
	}
	progress := [3]uint64{seen.header.Seq, uint64(g.endpoint.Syncs()), g.transfers.Load()}
	switch {
	case seen.ctx.Err() != nil:
		// The caller may have cancelled only after the operation had ended.
		if again := g.snapshot(); again.ctx != nil && again.header.Seq == seen.header.Seq {
			_ = g.cancelled(seen.ctx, seen.header)
		}
	case s.progress != progress:
		s.progress, s.length, s.checked, s.warned = progress, 0, 0, warnAfter/2
	default:
		s.length += tick
		g.handleStall(s, seen.header)
	}
}

// handleStall looks into an operation that is making no progress.
func (g *group) handleStall(s *stall, h shm.Call) {
	w := g.world
	if s.length >= g.opTimeout() {
		_ = w.fail(fault.Errorf(fault.Peer, "%s timed out after %v: %s", describe(h), g.opTimeout(), g.explain(h)))
		return
	}
	if s.length >= 2*s.warned {
		s.warned *= 2
		waited := s.warned
		w.background.Go(func() { g.warn(h, waited) })
	}
	if s.checked != 0 && s.length < s.checked+checkEvery {
		return
	}
	s.checked = s.length
	if peer := g.transferPeer.Load(); peer == 0 {
		g.checkLocalRanks(h)
	} else if s.length >= checkEvery/2 && s.probing.CompareAndSwap(false, true) {
		w.background.Go(func() {
			defer s.probing.Store(false)
			g.probe(h, g.ranks[peer-1])
		})
	}
}

// checkLocalRanks ends the world if a Sync waits for a process that is gone.
func (g *group) checkLocalRanks(h shm.Call) {
	w := g.world
	late := slices.ContainsFunc(g.localRanks(), func(peer int) bool { return g.endpoint.Behind(g.layout.Place[peer]) })
	for place, peer := range g.localRanks() {
		member := w.memberOf[g.ranks[peer]]
		var why error
		switch {
		case w.arena.Left(member) && g.endpoint.Behind(place) && w.err() == nil:
			why = mesh.ErrLeft
		// With nobody late, a process may have died in the act of arriving.
		case (!late || g.endpoint.Behind(place)) && w.arena.Dead(member):
			why = errDied
		default:
			continue
		}
		_ = w.fail(fault.Errorf(fault.Peer, "%s lost %s: %w", describe(h), w.nameMember(member), why))
		return
	}
}

// probe asks after the rank that a Send or Recv waits for. Ranks that made
// different calls may each wait for a message that the other will never send.
func (g *group) probe(h shm.Call, rank int) {
	if slices.ContainsFunc(g.rankStates([]int{rank}), func(s rankState) bool {
		return s.InGroup.Seq == h.Seq && s.InGroup.Signature != h.Signature
	}) {
		_ = g.disagree(h)
	}
}

// warn logs a long wait. Of the ranks that wait, only the lowest does.
func (g *group) warn(h shm.Call, waited time.Duration) {
	all := g.rankStates(g.ranks)
	if i := slices.IndexFunc(all, func(s rankState) bool { return s.InGroup.Seq == h.Seq }); i >= 0 && all[i].Rank == g.ranks[g.rank] {
		g.world.config.Logger.Warn().Msgf("%s has waited for %v: %s", describe(h), waited, g.describeLateRanks(h, all))
	}
}
