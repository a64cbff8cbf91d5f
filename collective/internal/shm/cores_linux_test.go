package shm

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/must"
)

func TestBoundProcessesCountEachOthersCores(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("it needs two cores")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	all := arenas(t, 2, 2)
	var usable unix.CPUSet
	must.Do(t, unix.SchedGetaffinity(0, &usable))
	defer func() { must.Do(t, unix.SchedSetaffinity(0, &usable)) }()
	for cpu, member := 0, 0; member < len(all); cpu++ {
		if usable.IsSet(cpu) {
			var one unix.CPUSet
			one.Set(cpu)
			must.Do(t, unix.SchedSetaffinity(0, &one))
			all[member].Enter(member)
			member++
		}
	}
	if n := all[1].Cores(); n != 2 {
		t.Errorf("got %d cores", n)
	}
}

func TestLeavingACoreKeepsTheThreadsAffinity(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, one unix.CPUSet
	must.Do(t, unix.SchedGetaffinity(0, &all))
	defer func() { must.Do(t, unix.SchedSetaffinity(0, &all)) }()
	one.Set(int(currentCore()))
	for _, want := range []unix.CPUSet{one, all} {
		var got unix.CPUSet
		must.Do(t, unix.SchedSetaffinity(0, &want))
		leaveCore(int(currentCore()))
		must.Do(t, unix.SchedGetaffinity(0, &got))
		if got != want || !got.IsSet(int(currentCore())) {
			t.Errorf("the thread has %d cores, and had %d", got.Count(), want.Count())
		}
	}
}
