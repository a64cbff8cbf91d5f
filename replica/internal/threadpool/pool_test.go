package threadpool

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/polaunch/polaunch/internal/kernel"
)

func newPool(t *testing.T, threads int) *Pool {
	p := New(kernel.Go, threads)
	t.Cleanup(p.Close)
	return p
}

func TestSplitDoesNotAllocate(t *testing.T) {
	p, nothing := newPool(t, 3), func(*Thread, int, int) {}
	if allocs := testing.AllocsPerRun(200, func() { p.Split(3, 1, nothing) }); allocs != 0 {
		t.Errorf("Split allocates %v times", allocs)
	}
}

func TestSplitCoversEachItemOnce(t *testing.T) {
	p := newPool(t, 4)
	busy := make([]atomic.Bool, p.Threads())
	for round := range 3000 {
		visits, grain := make([]int, round%50), 1+round%7
		p.Split(len(visits), grain, func(thread *Thread, lo, hi int) {
			if busy[thread.Index].Swap(true) || lo%grain != 0 {
				t.Errorf("thread %d got [%d, %d) with a grain of %d, or is in use", thread.Index, lo, hi, grain)
			}
			for i := lo; i < hi; i++ {
				visits[i]++
			}
			busy[thread.Index].Store(false)
		})
		if slices.ContainsFunc(visits, func(n int) bool { return n != 1 }) {
			t.Fatalf("round %d: visits %v", round, visits)
		}
	}
}

func TestAWorkersPanicReachesTheCaller(t *testing.T) {
	p, started := newPool(t, 2), make(chan struct{})
	start := sync.OnceFunc(func() { close(started) })
	defer func() {
		if got := recover(); got != "broken" {
			t.Errorf("recovered %v", got)
		}
		p.Split(2, 1, func(*Thread, int, int) {}) // the pool still works
	}()
	p.Split(2, 1, func(thread *Thread, _, _ int) {
		if thread.Index == 0 {
			<-started // so the other part is left to the worker
			return
		}
		start()
		panic("broken")
	})
}
