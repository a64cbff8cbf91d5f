package shm

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/must"
)

// entered returns the arena of a process that may use several cores.
func entered(t *testing.T) *Arena {
	t.Helper()
	a := arenas(t, 1, 1)[0]
	if a.Enter(0); a.Cores() < 2 {
		t.Skip("it needs two cores")
	}
	return a
}

func TestHomesFillTheCoresEvenlyOrNotAtAll(t *testing.T) {
	a, usable := entered(t), usableCores()
	n := runtime.NumCPU()
	residents := map[Home]int{}
	for i := range 3 * n {
		residents[a.Home(i, 3*n)]++
	}
	for home, processes := range residents {
		if !home.known || !usable.has(home.cpu) || processes != 3 {
			t.Errorf("%+v has %d processes", home, processes)
		}
	}
	for _, processes := range []int{1, n, 2*n + 1} {
		if home := a.Home(0, processes); home.known {
			t.Errorf("the first of %d processes on %d cores has the home %d", processes, n, home.cpu)
		}
	}
}

func TestAVisitMovesAThreadAndDoesNotBindIt(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	a, before := entered(t), usableCores()
	for i := range 2 {
		home, other := a.Home(i, 2*a.Cores()), a.Home(1-i, 2*a.Cores())
		arrivals := 0
		for range 100 { // the kernel is free to move it on at once
			other.visit()
			if home.visit(); !home.away() {
				arrivals++
			}
		}
		if arrivals == 0 {
			t.Errorf("the thread never reached core %d", home.cpu)
		}
	}
	if after := usableCores(); after != before {
		t.Errorf("the thread may run on %d cores, and could on %d", after.count(), before.count())
	}
}

func TestBoundProcessesCountEachOthersCoresAndHaveNoHomes(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	free, all := entered(t), arenas(t, 2, 2)
	var before unix.CPUSet
	must.Do(t, unix.SchedGetaffinity(0, &before))
	defer func() { must.Do(t, unix.SchedSetaffinity(0, &before)) }()
	for i, home := range []Home{free.Home(0, 2*free.Cores()), free.Home(1, 2*free.Cores())} {
		var one unix.CPUSet
		one.Set(home.cpu)
		must.Do(t, unix.SchedSetaffinity(0, &one))
		all[i].Enter(i)
	}
	if n, home := all[1].Cores(), all[1].Home(1, 4); n != 2 || home.known {
		t.Errorf("got %d cores and the home %+v", n, home)
	}
}
