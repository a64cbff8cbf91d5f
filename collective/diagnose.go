package collective

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/collective/internal/shm"
	"github.com/polaunch/polaunch/internal/fault"
)

var errDied = errors.New("its process has ended")

// A rankState is what is known of a rank.
type rankState struct {
	shm.RankState
	silent bool // its process did not answer
}

// A stateQuery asks a member about some of its ranks.
type stateQuery struct {
	Group uint64
	Ranks []int
}

// localStates reads the node's shared memory, which speaks even for a stopped process.
func (w *World) localStates(e stateQuery) []shm.RankState {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.unmapped || slices.ContainsFunc(e.Ranks, func(rank int) bool { return rank < 0 || rank >= len(w.memberOf) }) {
		return nil
	}
	return w.arena.RankStates(e.Group, e.Ranks)
}

// answer replies to another node's query. The asker takes nonsense for silence.
func (w *World) answer(question []byte) []byte {
	var e stateQuery
	if json.Unmarshal(question, &e) != nil {
		return nil
	}
	reply, _ := json.Marshal(w.localStates(e))
	return reply
}

func (w *World) queryStates(member int, e stateQuery) (found []shm.RankState) {
	if w.inNode(member) {
		return w.localStates(e)
	}
	question, _ := json.Marshal(e)
	if reply, ok := w.mesh.Ask(w.ctx, member, question); !ok || json.Unmarshal(reply, &found) != nil {
		return nil
	}
	return found
}

// rankStates finds out what world ranks of the group are doing, in ascending order.
func (g *group) rankStates(ranks []int) []rankState {
	w := g.world
	ranks = slices.Sorted(slices.Values(ranks))
	all := make([]rankState, len(ranks))
	var asking sync.WaitGroup
	for start := 0; start < len(ranks); {
		member := w.memberOf[ranks[start]]
		end, _ := slices.BinarySearch(ranks, w.first[member+1])
		some, into := ranks[start:end], all[start:end]
		asking.Go(func() {
			found := w.queryStates(member, stateQuery{g.id, some})
			for i, rank := range some {
				if len(found) == len(some) && known(found[i].InGroup) && known(found[i].Last) {
					into[i].RankState = found[i]
				} else {
					into[i].silent = true
				}
				into[i].Rank = rank
			}
		})
		start = end
	}
	asking.Wait()
	return all
}

func known(h shm.Call) bool { return h.Op < uint8(schedule.NumOps) && h.Type < uint8(arith.NumTypes) }

// lateCallGrace is how long a report of disagreement waits for the ranks that have
// not made their call yet.
const lateCallGrace = time.Second

// disagree ends the world with a report of who called what.
func (g *group) disagree(h shm.Call) error {
	w := g.world
	all := g.rankStates(g.ranks)
	late := func(s rankState) bool { return s.InGroup.Seq < h.Seq }
	for start := time.Now(); slices.ContainsFunc(all, late) && time.Since(start) < lateCallGrace && w.err() == nil; {
		time.Sleep(lateCallGrace / 20)
		all = g.rankStates(g.ranks)
	}
	if err := w.err(); err != nil {
		return err
	}
	variants := map[string][]uint64{} // the signatures behind each description
	report := w.tabulate(all, func(s rankState) string {
		if late(s) {
			return s.lateness()
		}
		text := describe(s.InGroup)
		if !slices.Contains(variants[text], s.InGroup.Signature) {
			variants[text] = append(variants[text], s.InGroup.Signature)
		}
		switch i := slices.Index(variants[text], s.InGroup.Signature); {
		case i > 0 && form(s.InGroup.Form) == joining:
			text += " with another algorithm, transport or list of members"
		case i > 0:
			text += " with other counts"
		}
		return "called " + text
	})
	return w.fail(fault.Errorf(fault.Permanent, "ranks disagree on a collective: %s", report))
}

func (s rankState) lateness() string {
	switch {
	case s.silent:
		return "did not answer"
	case s.Last.Seq == 0:
		return "did not arrive, and never connected"
	case s.Inside && s.Last != s.InGroup:
		return "did not arrive, held up in " + describe(s.Last) + " of another group"
	case s.Inside:
		return "did not arrive, held up in " + describe(s.Last)
	}
	return "did not arrive, and last finished " + describe(s.Last)
}

// explain says why an operation is not ending.
func (g *group) explain(h shm.Call) string { return g.describeLateRanks(h, g.rankStates(g.ranks)) }

func (g *group) describeLateRanks(h shm.Call, all []rankState) string {
	w := g.world
	late := slices.DeleteFunc(all, func(s rankState) bool { return s.InGroup.Seq >= h.Seq })
	if len(late) > 0 {
		return w.tabulate(late, rankState.lateness)
	}
	return fmt.Sprintf("all ranks arrived, but %s still waits for %s",
		w.nameRanks(g.ranks[g.rank]), cmp.Or(w.nameRanks(g.awaited()...), "the rest of its host"))
}

// tabulate writes one clause for each set of ranks of which the same is said.
func (w *World) tabulate(all []rankState, describeRank func(rankState) string) string {
	const mostClauses = 16
	var texts, clauses []string
	ranks := map[string][]int{}
	for _, s := range all {
		text := describeRank(s)
		if ranks[text] == nil {
			texts = append(texts, text)
		}
		ranks[text] = append(ranks[text], s.Rank)
	}
	for _, text := range texts[:min(len(texts), mostClauses)] {
		clauses = append(clauses, w.nameRanks(ranks[text]...)+" "+text)
	}
	if more := len(texts) - mostClauses; more > 0 {
		clauses = append(clauses, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(clauses, "; ")
}
