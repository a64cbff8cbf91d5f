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

// A sighting is what is known of a rank.
type sighting struct {
	shm.Sighting
	silent bool // its process did not answer
}

// An enquiry asks a member about some of its ranks.
type enquiry struct {
	Lane  uint64
	Ranks []int
}

// sight reads the node's shared memory, which speaks even for a stopped process.
func (w *World) sight(e enquiry) []shm.Sighting {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.unmapped || slices.ContainsFunc(e.Ranks, func(rank int) bool { return rank < 0 || rank >= len(w.memberOf) }) {
		return nil
	}
	return w.arena.Sight(e.Lane, e.Ranks)
}

// answer replies to another node's enquiry. The asker takes nonsense for silence.
func (w *World) answer(question []byte) []byte {
	var e enquiry
	if json.Unmarshal(question, &e) != nil {
		return nil
	}
	reply, _ := json.Marshal(w.sight(e))
	return reply
}

func (w *World) enquire(member int, e enquiry) (found []shm.Sighting) {
	if w.nodes[member] == w.nodes[w.config.Index] {
		return w.sight(e)
	}
	question, _ := json.Marshal(e)
	if reply, ok := w.mesh.Ask(w.life, member, question); !ok || json.Unmarshal(reply, &found) != nil {
		return nil
	}
	return found
}

// survey finds out what world ranks of the group are doing, in ascending order.
func (g *group) survey(ranks []int) []sighting {
	w := g.world
	ranks = slices.Sorted(slices.Values(ranks))
	all := make([]sighting, len(ranks))
	var asking sync.WaitGroup
	for start := 0; start < len(ranks); {
		member := w.memberOf[ranks[start]]
		end, _ := slices.BinarySearch(ranks, w.first[member+1])
		some, into := ranks[start:end], all[start:end]
		asking.Go(func() {
			found := w.enquire(member, enquiry{g.id, some})
			for i, rank := range some {
				if len(found) == len(some) && known(found[i].InLane) && known(found[i].Last) {
					into[i].Sighting = found[i]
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

// stragglers is how long a report of disagreement waits for the ranks that have
// not made their call yet.
const stragglers = time.Second

// disagree ends the world with a report of who called what.
func (g *group) disagree(h shm.Call) error {
	w := g.world
	all := g.survey(g.ranks)
	late := func(s sighting) bool { return s.InLane.Seq < h.Seq }
	for start := time.Now(); slices.ContainsFunc(all, late) && time.Since(start) < stragglers && w.err() == nil; {
		time.Sleep(stragglers / 20)
		all = g.survey(g.ranks)
	}
	if err := w.err(); err != nil {
		return err
	}
	variants := map[string][]uint64{} // the signatures behind each description
	report := w.tabulate(all, func(s sighting) string {
		if late(s) {
			return s.lateness()
		}
		text := describe(s.InLane)
		if !slices.Contains(variants[text], s.InLane.Signature) {
			variants[text] = append(variants[text], s.InLane.Signature)
		}
		switch i := slices.Index(variants[text], s.InLane.Signature); {
		case i > 0 && form(s.InLane.Form) == joining:
			text += " with another algorithm, transport or list of members"
		case i > 0:
			text += " with other counts"
		}
		return "called " + text
	})
	return w.fail(fault.Errorf(fault.Permanent, "ranks disagree on a collective: %s", report))
}

func (s sighting) lateness() string {
	switch {
	case s.silent:
		return "did not answer"
	case s.Last.Seq == 0:
		return "did not arrive, and never connected"
	case s.Inside && s.Last != s.InLane:
		return "did not arrive, held up in " + describe(s.Last) + " of another group"
	case s.Inside:
		return "did not arrive, held up in " + describe(s.Last)
	}
	return "did not arrive, and last finished " + describe(s.Last)
}

// explain says why an operation is not ending.
func (g *group) explain(h shm.Call) string { return g.absentees(h, g.survey(g.ranks)) }

func (g *group) absentees(h shm.Call, all []sighting) string {
	w := g.world
	late := slices.DeleteFunc(all, func(s sighting) bool { return s.InLane.Seq >= h.Seq })
	if len(late) > 0 {
		return w.tabulate(late, sighting.lateness)
	}
	return fmt.Sprintf("all ranks arrived, but %s still waits for %s",
		w.nameRanks(g.ranks[g.rank]), cmp.Or(w.nameRanks(g.awaited()...), "the rest of its host"))
}

// tabulate writes one clause for each set of ranks of which the same is said.
func (w *World) tabulate(all []sighting, say func(sighting) string) string {
	const mostClauses = 16
	var sayings, clauses []string
	ranks := map[string][]int{}
	for _, s := range all {
		saying := say(s)
		if ranks[saying] == nil {
			sayings = append(sayings, saying)
		}
		ranks[saying] = append(ranks[saying], s.Rank)
	}
	for _, saying := range sayings[:min(len(sayings), mostClauses)] {
		clauses = append(clauses, w.nameRanks(ranks[saying]...)+" "+saying)
	}
	if more := len(sayings) - mostClauses; more > 0 {
		clauses = append(clauses, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(clauses, "; ")
}
