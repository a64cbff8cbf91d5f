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
