package collective

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/race"
)

var algorithms = []string{"auto", "pairwise", "fullmesh", "ring", "H-D_R", "NHR", "NB"}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomSetup(r *rand.Rand) (s setup, algorithm string) {
	s.transport = pick(r, Auto, NATS, TCP)
	for range pick(r, 1, 1, 2, 3, 5) {
		s.hosts = append(s.hosts, pick(r, []int{1}, []int{2}, []int{1, 1}, []int{1, 1, 1}, []int{1, 3}))
	}
	level := func() string { return algorithms[r.IntN(pick(r, 1, 3, len(algorithms)))] }
	algorithm, encrypt := "level0:"+level()+";level1:"+level(), r.IntN(8) == 0
	s.adjust = func(c *Config) { c.Algorithm, c.Encrypt = algorithm, encrypt }
	return s, algorithm
}

func randomTrial(r *rand.Rand, size int, canonical bool) trial {
	tr := trial{
		Op: schedule.Op(r.IntN(int(schedule.NumOps))), Uneven: r.IntN(2) == 0, Reduction: Reduction(r.IntN(int(Max) + 1)),
		Root: r.IntN(size), Shared: pick(r, 0, 1<<64-1, r.Uint64()), Seed: r.Uint64(), Exact: !canonical,
		Length: pick(r, 0, 1, size-1, size+1, 255, 1000, 2049, r.IntN(10_000)),
	}
	if r.IntN(12) == 0 { // past one host's chunk
		if tr.Length = 150_000/size + r.IntN(100); tr.Op == schedule.AllReduce && size <= 4 {
			tr.Length *= size
		}
	}
	return tr
}

// Random worlds over the real transports run random calls back to back, and
// every result must equal the serial oracle's to the bit.
func TestRandomCallsMatchTheOracle(t *testing.T) {
	worlds := 40
	if race.Enabled {
		worlds = 12
	}
	types := slices.Sorted(maps.Keys(checkers))
	for seed := range uint64(worlds) {
		r := rand.New(rand.NewPCG(seed, 0))
		s, algorithm := randomSetup(r)
		t.Run(fmt.Sprint(seed, s, algorithm), func(t *testing.T) {
			t.Parallel()
			c := s.start(t)
			// A shuffled group has hosts whose ranks are not consecutive.
			order := r.Perm(c.size())
			c.each(t, func(world *Group) error {
				r := rand.New(rand.NewPCG(seed, 1))
				groups := []*Group{world, world, must.Get(world.Subgroup(order))}
				for range 40 {
					tr := randomTrial(r, c.size(), world.Canonical())
					if err := checkers[pick(r, types...)](pick(r, groups...), tr); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
}
