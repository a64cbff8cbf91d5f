package collective

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
)

func TestClosedGroupsKeepTheirCountsAndFreeTheirMemory(t *testing.T) {
	t.Parallel()
	const groups = 10
	eachSetup(t, func(t *testing.T, s setup) {
		c := s.start(t)
		c.each(t, func(g *Group) error {
			for range groups {
				sub, _ := g.Split(All, 0)
				if err := errors.Join(checkers["float32"](sub, trial{Length: 20_000}), sub.Close(), sub.Close()); err != nil {
					return err
				}
			}
			return nil
		})
		w := c[0]
		if calls, open := w.Status()[0].Calls, len(w.allGroups()); calls != groups || open != len(w.roots) || w.Busy(0) == 0 || w.BytesSent() == (Traffic{}) {
			t.Errorf("%d calls, %d open groups, busy for %v, sent %+v", calls, open, w.Busy(0), w.BytesSent())
		}
		held := must.Get(w.config.SharedMemory.Stat()).Sys().(*syscall.Stat_t).Blocks * 512
		if runtime.GOOS == "linux" && held > groups*16<<10 {
			t.Errorf("%d bytes of shared memory are still held", held)
		}
	})
}

func TestAClosedGroupRefusesOperations(t *testing.T) {
	w := must.Get(Local(1))
	defer w.Close()
	g := must.Get(w.Group(0).Split(All, 0))
	must.Do(t, g.Close())
	wantError(t, barrier(g), fault.Permanent, "the group is closed")
}

func TestAGroupsOwnTimeoutBeatsTheWorlds(t *testing.T) {
	t.Parallel()
	errs := setups[1].start(t).errors(func(g *Group) error {
		if g.SetOpTimeout(200 * time.Millisecond); g.Rank() == 3 {
			return nil
		}
		return barrier(g)
	})
	wantError(t, errs[0], fault.Peer, "timed out after 200ms: rank 3 on host0 did not arrive")
}

func TestAwaitRanksSaysWhetherAllHaveCome(t *testing.T) {
	t.Parallel()
	c := setup{transport: Auto, hosts: [][]int{{1, 1}}}.start(t)
	a, b := c[0].Group(0), c[1].Group(0)
	for range 3 {
		if early, last := a.AwaitRanks(time.Millisecond), b.AwaitRanks(0); early || !last {
			t.Errorf("the first rank got %v, and the last %v", early, last)
		}
		var both sync.WaitGroup
		both.Go(func() { must.Do(t, barrier(a)) })
		both.Go(func() { must.Do(t, barrier(b)) })
		both.Wait()
	}
	apart := setup{transport: TCP, hosts: [][]int{{1}, {1}}}.start(t)[0].Group(0)
	if !a.OneHost() || apart.OneHost() || apart.AwaitRanks(time.Hour) {
		t.Error("two hosts were taken for one, or one for two")
	}
}

func TestBitwiseReductions(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		s.start(t).each(t, func(g *Group) error {
			for i, want := range []int16{-0x8000, -0x8000 | 0x3f, 0x3f} {
				for _, length := range []int{3, 70_001} {
					data := slices.Repeat([]int16{-0x8000 | 1<<g.Rank()}, length)
					if err := AllReduce(background, g, data, And+Reduction(i)); err != nil {
						return err
					}
					if slices.Min(data) != want || slices.Max(data) != want {
						return fmt.Errorf("%v gives %#x, not %#x", And+Reduction(i), data[0], want)
					}
				}
			}
			return nil
		})
	})
	w := must.Get(Local(1))
	defer w.Close()
	wantError(t, allReduceOf[Float16](1, Or)(w.Group(0)), fault.Permanent, "the bitwise or needs integers, not float16")
}
