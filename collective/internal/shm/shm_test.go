package shm

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/internal/must"
)

// arenas opens one file several times, as that many processes would.
func arenas(t *testing.T, n, ranks int) (all []*Arena) {
	file := must.Get(memfile.New("test"))
	defer file.Close()
	for range n {
		all = append(all, must.Get(Open(file, n, ranks)))
		t.Cleanup(all[len(all)-1].Close)
	}
	return all
}

func TestNoRankPassesASyncEarly(t *testing.T) {
	const processes, here, segments = 3, 2, 3
	all := arenas(t, processes, processes*here)
	var ranks sync.WaitGroup
	for i := range uint64(segments) {
		// The ids share a hash chain.
		config := SegmentConfig{ID: i << 32, Endpoints: processes * here, Processes: processes, Here: here, Waiting: Waiting{Spin: i == 0, ShareThread: true}}
		var arrived atomic.Int64
		for rank := range config.Endpoints {
			ranks.Go(func() {
				endpoint := must.Get(all[rank/here].Attach(config, rank, rank))
				for round := range int64(100) {
					if arrived.Add(1); !endpoint.Sync() || arrived.Load() < (round+1)*processes*here {
						t.Errorf("rank %d passed Sync %d after %d arrivals", rank, round, arrived.Load())
					}
				}
			})
		}
	}
	ranks.Wait()
}

func TestALongWaitSleepsUntilWokenOrFailed(t *testing.T) {
	all := arenas(t, 2, 2)
	config := SegmentConfig{Endpoints: 2, Processes: 2, Here: 1, Waiting: Waiting{Spin: true}}
	early, late := must.Get(all[0].Attach(config, 0, 0)), must.Get(all[1].Attach(config, 1, 1))
	for want, wake := range []func(){
		func() { late.Sync() },
		func() { all[1].Fail([]byte("first")); all[1].Fail([]byte("second")); all[1].Stop() },
	} {
		passed := make(chan bool)
		go func() { passed <- early.Sync() }()
		for late.header.sleepers.Load() == 0 {
			runtime.Gosched()
		}
		if !early.Behind(1) {
			t.Error("the late rank is not behind")
		}
		if wake(); <-passed != (want == 0) {
			t.Errorf("wait %d ended the wrong way", want)
		}
	}
	if got := string(all[0].Failure()); got != "first" {
		t.Errorf("the failure is %q", got)
	}
}

func TestRanksBuffersStartOnDifferentLinesOfAPage(t *testing.T) {
	a := arenas(t, 1, 1)[0]
	starts := map[int]bool{}
	for rank := range 64 {
		b := must.Get(a.Alloc(4096, rank))
		start := a.Offset(b) % 4096
		if start%64 != 0 || starts[start] {
			t.Errorf("rank %d's buffer starts at byte %d of its page", rank, start)
		}
		starts[start] = true
		a.Free(b)
	}
	if len(a.buffers) > 0 {
		t.Errorf("%d buffers were not freed", len(a.buffers))
	}
}

func TestProcessesSeeEachOthersBuffers(t *testing.T) {
	all := arenas(t, 2, 2)
	for _, n := range []int{1, 5 * firstMapping, 4097} {
		mine := must.Get(all[0].Alloc(n, 3))
		defer all[0].Free(mine)
		mine[n-1] = 42
		if theirs := must.Get(all[1].Bytes(all[0].Offset(mine[n-1:]), 1)); theirs[0] != 42 {
			t.Errorf("the last of %d bytes is %d", n, theirs[0])
		}
	}
	if off := all[0].Offset(make([]byte, 1)); off != -1 {
		t.Errorf("an ordinary slice is at %d", off)
	}
}
