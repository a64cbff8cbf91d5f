package shm

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/must"
)

func usableCores(t *testing.T) unix.CPUSet {
	t.Helper()
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		t.Fatal(err)
	}
	if set.Count() < 2 {
		t.Skip("it needs two cores")
	}
	return set
}

func TestHomesFillTheCoresEvenlyOrNotAtAll(t *testing.T) {
	usable := usableCores(t)
	cores := usable.Count()
	residents := map[Home]int{}
	for i := range 3 * cores {
		residents[NewHome(i, 3*cores)]++
	}
	for home, n := range residents {
		if !home.known || !usable.IsSet(home.cpu) || n != 3 {
			t.Errorf("%+v has %d processes", home, n)
		}
	}
	for _, processes := range []int{1, cores, 2*cores + 1} {
		if home := NewHome(0, processes); home.known {
			t.Errorf("the first of %d processes on %d cores has the home %d", processes, cores, home.cpu)
		}
	}
}

func TestAVisitMovesAThreadAndDoesNotBindIt(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := usableCores(t)
	for i := range 2 {
		home := NewHome(i, 2*before.Count())
		arrivals := 0
		for range 100 { // the kernel is free to move it on at once
			NewHome(1-i, 2*before.Count()).visit()
			if home.visit(); currentCPU() == home.cpu {
				arrivals++
			}
		}
		if arrivals == 0 {
			t.Errorf("the thread never reached core %d", home.cpu)
		}
	}
	if after := usableCores(t); after != before {
		t.Errorf("the thread may run on %d cores, and could on %d", after.Count(), before.Count())
	}
}

func TestProcessesBoundToDifferentCoresHaveNoHomes(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	usable := usableCores(t)
	home := NewHome(0, 2*usable.Count())
	fewer := usable
	fewer.Clear(home.cpu)
	for second, want := range map[unix.CPUSet]Home{usable: home, fewer: {}} {
		all := arenas(t, 2, 2)
		all[0].Enter(0)
		must.Do(t, unix.SchedSetaffinity(0, &second))
		all[1].Enter(1)
		must.Do(t, unix.SchedSetaffinity(0, &usable))
		for rank, a := range all {
			seat := must.Get(a.Sit(Shape{Seats: 2, Processes: 2, Here: 1, Waiting: Waiting{Home: home}}, rank, rank))
			if got := seat.home(); got != want {
				t.Errorf("on %d and %d cores, rank %d has the home %+v", usable.Count(), second.Count(), rank, got)
			}
		}
	}
}
