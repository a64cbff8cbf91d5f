package collective

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/race"
)

// The oracle also checks that a reduce leaves the other ranks' inputs alone, and
// uneven all-to-alls have empty pairs.
func TestEmptyAndTinyBuffers(t *testing.T) {
	t.Parallel()
	for _, s := range append(slices.Clone(setups), setup{hosts: [][]int{{1}}}) {
		for _, algorithm := range []string{"auto", "pairwise", "H-D_R"} {
			s.adjust = func(c *Config) { c.Algorithm = algorithm }
			s.start(t).each(t, func(g *Group) error {
				for op := range schedule.NumOps {
					for i := range 6 {
						tr := trial{Op: op, Length: i / 2, Uneven: i%2 == 1, Root: g.Size() - 1, Shared: uint64(i) * 21, Exact: true}
						if err := checkers["float32"](g, tr); err != nil {
							return err
						}
					}
				}
				return nil
			})
		}
	}
}

func TestEveryOperationInSeveralChunks(t *testing.T) {
	t.Parallel()
	if race.Enabled {
		t.Skip("too slow under the race detector; the random calls cross chunks too")
	}
	for i, s := range []setup{{hosts: [][]int{{1, 2}}}, {hosts: [][]int{{1}, {1, 1}}}, {transport: TCP, hosts: [][]int{{1, 1}, {1}}}} {
		s.start(t).each(t, func(g *Group) error {
			for op := range schedule.Barrier {
				tr := trial{Op: op, Length: 270_001, Root: 1, Reduction: Mean, Shared: -uint64((int(op) + i) % 2)}
				if op <= schedule.Broadcast {
					tr.Length *= 3
				}
				if err := checkers["float64"](g, tr); err != nil {
					return fmt.Errorf("%v: %w", s, err)
				}
			}
			return nil
		})
	}
}

func TestLongSumsAreAddedAsTheyArrive(t *testing.T) {
	t.Parallel()
	for i, algorithm := range algorithms {
		s := setup{transport: []Transport{Auto, TCP}[i%2], hosts: [][]int{{1}, {2}, {1}}, adjust: func(c *Config) { c.Algorithm = algorithm }}
		s.start(t).each(t, func(g *Group) error {
			// Each rank's share is two pieces and a bit of a third.
			tr := trial{Op: schedule.AllReduce, Length: 4*2*pieceBytes/4 + 1001, Reduction: Mean, Shared: -uint64(i / 2 % 2), Exact: !g.Canonical()}
			return checkers[[]string{"float32", "float16", "int32"}[i%3]](g, tr)
		})
	}
}

func TestAFloat16MeanNeitherOverflowsNorUnderflows(t *testing.T) {
	t.Parallel()
	want := slices.Repeat([]Float16{halves.narrow(60000), halves.narrow(0x1p-24)}, 5000)
	for _, algorithm := range algorithms {
		s := setup{transport: TCP, hosts: [][]int{{3}, {1}, {2, 2}}, adjust: func(c *Config) { c.Algorithm = algorithm }}
		s.start(t).each(t, func(g *Group) error {
			small, large := slices.Clone(want[:2]), slices.Clone(want)
			return errors.Join(
				compare(small, want[:2], AllReduce(background, g, small, Mean)),
				compare(large, want, AllReduce(background, g, large, Mean)))
		})
	}
}

func TestOtherAlgorithmsGiveAllRanksTheSameBitsEveryTime(t *testing.T) {
	t.Parallel()
	for _, algorithm := range algorithms[3:] {
		s := setup{transport: TCP, hosts: [][]int{{3}, {1}, {2, 1}}, adjust: func(c *Config) { c.Algorithm = algorithm }}
		var results [2][7][]float32
		for run := range results {
			s.start(t).each(t, func(g *Group) error {
				data, _ := same[float32]().buffer(g, trial{Shared: -uint64(run)}, 5000)
				results[run][g.Rank()] = data
				return AllReduce(background, g, data, Sum)
			})
			for rank, got := range results[run] {
				if err := compare(got, results[0][0], nil); err != nil {
					t.Errorf("%s, run %d, rank %d: %v", algorithm, run, rank, err)
				}
			}
		}
	}
}

func TestSendAndRecvAroundARing(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		s.start(t).each(t, func(g *Group) error {
			next, before := (g.Rank()+1)%g.Size(), (g.Rank()+g.Size()-1)%g.Size()
			for _, n := range []int{0, 3, 300_000} {
				sending := g.Start(func(g *Group) error { return Send(background, g, slices.Repeat([]int64{int64(g.Rank())}, n), next) })
				got := make([]int64, n)
				err := Recv(background, g, got, before)
				if err := compare(got, slices.Repeat([]int64{int64(before)}, n), errors.Join(err, sending.Wait())); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestStartedCallsMatchBlockingOnes(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		s.start(t).each(t, func(g *Group) error {
			for i := range 12 {
				call := func(g *Group) error { return checkers["int32"](g, trial{Length: 1000 * i, Seed: uint64(i)}) }
				if (g.Rank()+i)%3 > 0 {
					g.Start(call)
				} else if err := call(g); err != nil {
					return err
				}
			}
			return barrier(g)
		})
	})
}

func TestGroupsRunAtTheSameTime(t *testing.T) {
	t.Parallel()
	want := map[Grouping][]int32{All: {0, 1, 2, 3, 4, 5}, Consecutive: {4, 5}, Orthogonal: {1, 4}, None: {4}}
	eachSetup(t, func(t *testing.T, s setup) {
		s.start(t).each(t, func(world *Group) error {
			var pending []*Pending
			for grouping := range None + 1 {
				pending = append(pending, must.Get(world.Split(grouping, 2)).Start(func(g *Group) error {
					ranks := make([]int32, g.Size())
					ranks[g.Rank()] = int32(world.Rank())
					err := AllGather(background, g, ranks, nil)
					if world.Rank() == 4 {
						err = compare(ranks, want[grouping], err)
					}
					for i := 0; i < 5 && err == nil; i++ {
						err = checkers["float32"](g, trial{Length: 10_000 * i, Seed: uint64(grouping)})
					}
					return err
				}))
			}
			err := barrier(world)
			for _, p := range pending {
				err = errors.Join(err, p.Wait())
			}
			return err
		})
	})
}

func TestBadGroupsAreRefused(t *testing.T) {
	g := setup{hosts: [][]int{{4}}}.start(t)[0].Group(1)
	for _, ranks := range [][]int{nil, {0, 2}, {1, 4}, {-1, 1}, {1, 2, 1}} {
		if _, err := g.Subgroup(ranks); err == nil {
			t.Errorf("the ranks %v made a group", ranks)
		}
	}
	for _, size := range []int{-2, 0, 3, 8} {
		if _, err := g.Split(Orthogonal, size); err == nil {
			t.Errorf("four ranks split by %d", size)
		}
	}
}

// countAllocations is a role, since the count covers a whole process.
func countAllocations(g *Group) (err error) {
	shared, half, counts := must.Get(Alloc[float32](g, 90_000)), must.Get(Alloc[Float16](g, 9000)), []int{256, 0, 51200, 512}
	private := make([]float32, len(shared))
	calls := func() {
		for _, data := range [][]float32{shared, private} {
			err = errors.Join(err, // which allocates only for an error
				AllReduce(background, g, data[:256], Sum), AllReduce(background, g, data, Mean), AllReduce(background, g, half, Max),
				ReduceScatter(background, g, data[:sum(counts)], counts, Sum), AllGather(background, g, data[:sum(counts)], counts),
				Broadcast(background, g, data, 1), AllToAllV(background, g, data[:3000], nil, data[3000:6000], nil), barrier(g))
		}
	}
	calls()
	fmt.Println(testing.AllocsPerRun(30, calls), "allocations, error", err)
	return err
}

func TestSharedMemoryCallsAllocateNothing(t *testing.T) {
	t.Parallel()
	for _, c := range spawn(t, "allocations", processSetups[0].configs(t)) {
		if line := c.line(t); line != "0 allocations, error <nil>" {
			t.Error(line)
		}
	}
}

func TestBytesSentFollowTheTransport(t *testing.T) {
	for transport, want := range map[Transport]Traffic{Auto: {NATS: 4 << 20}, TCP: {TCP: 4 << 20}} {
		c := setup{transport: transport, hosts: [][]int{{1}, {1}}}.start(t)
		if c.each(t, allReduceOf[float32](1<<20, Sum)); c[0].BytesSent() != want {
			t.Errorf("%s: %+v", transport, c[0].BytesSent())
		}
	}
	c := setup{hosts: [][]int{{1, 1}}}.start(t)
	if c.each(t, allReduceOf[float32](1<<20, Sum)); c[0].BytesSent() != (Traffic{SharedMemory: 4 << 20}) {
		t.Errorf("one host: %+v", c[0].BytesSent())
	}
}

func TestStatusSaysWhomARankWaitsFor(t *testing.T) {
	for _, s := range []setup{{hosts: [][]int{{1, 1}}}, {transport: TCP, hosts: [][]int{{1}, {1}}}} {
		c := s.start(t)
		c.each(t, func(g *Group) error {
			for g.Rank() == 1 && (!slices.Equal(c[0].Status()[0].Waiting, []int{1}) || c[0].Busy(0) == 0) {
				awaitActive(c[0])
			}
			return barrier(g)
		})
		if got := c[0].Status()[0]; got.Op != "barrier #1" || got.Active || got.Calls != 1 || c[0].Busy(0) <= 0 || got.Waiting != nil {
			t.Errorf("%v: %+v", s, got)
		}
	}
}

func TestAnAlgorithmThatDoesNotApplyGetsOneNotice(t *testing.T) {
	var log bytes.Buffer
	logger := zerolog.New(zerolog.SyncWriter(&log))
	setup{hosts: [][]int{{2, 1}}, adjust: func(c *Config) { c.Algorithm, c.Logger = "ring", logger }}.start(t).each(t, func(g *Group) error {
		for _, op := range []schedule.Op{schedule.AllToAll, schedule.AllToAll, schedule.AllReduce} {
			if err := checkers["int32"](g, trial{Op: op, Length: 5}); err != nil {
				return err
			}
		}
		if g.Algorithm() != "ring" || g.Canonical() {
			return fmt.Errorf("the all-reduce used %s", g.Algorithm())
		}
		return nil
	})
	if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), "ring does not apply to alltoall") {
		t.Errorf("the log is\n%s", &log)
	}
}

// A planner keeps the steps of a small call, for as long as the calls are equal.
func TestSmallCallsThatRepeatOrDifferInOneArgument(t *testing.T) {
	w := must.Get(Local(3))
	defer w.Close()
	must.Do(t, w.Each(func(g *Group) error {
		tr := trial{Op: schedule.Reduce, Length: 60}
		for _, change := range []func(){
			func() {}, func() { tr.Root = 2 }, func() { tr.Length = 90 }, func() { tr.Reduction = Mean },
			func() { tr.Op = schedule.AllReduce }, func() { tr.Op = schedule.ReduceScatter }, func() { tr.Uneven = true },
		} {
			change()
			for _, typ := range []string{"float32", "float32", "float32", "bfloat16", "float64", "float32"} {
				tr.Seed++
				if err := checkers[typ](g, tr); err != nil {
					return err
				}
			}
		}
		return nil
	}))
}

func TestStatusSaysWhetherRanksShareACore(t *testing.T) {
	for ranks, want := range map[int]bool{1: false, runtime.NumCPU() + 1: true} {
		c := setup{transport: Auto, hosts: [][]int{slices.Repeat([]int{1}, ranks)}}.start(t)
		if got := c[0].Status()[0].SharesCore; got != want {
			t.Errorf("%d ranks on %d cores: %v", ranks, runtime.NumCPU(), got)
		}
	}
}
