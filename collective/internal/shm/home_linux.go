package shm

import (
	"fmt"
	"hash/fnv"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Home is the core to which a process returns at each Sync. The zero value is none.
//
// Where processes take turns on the cores, the fullest core sets the pace. Linux
// often leaves them uneven for many turns, since a process that yields looks busy.
type Home struct {
	cpu   int
	known bool
}

// NewHome deals the usable cores out to a host's processes, and returns the index'th one's.
// It returns none unless each core gets as many, and more than one: then jobs that
// share a machine crowd no core more than another.
func NewHome(index, processes int) Home {
	var usable unix.CPUSet
	if err := unix.SchedGetaffinity(0, &usable); err != nil {
		return Home{}
	}
	cores := usable.Count()
	if cores < 2 || processes <= cores || processes%cores != 0 {
		return Home{}
	}
	for cpu, skip := 0, index%cores; ; cpu++ {
		if usable.IsSet(cpu) {
			if skip--; skip < 0 {
				return Home{cpu, true}
			}
		}
	}
}

// coresID is a hash of the set of cores that the calling thread may use.
func coresID() uint64 {
	var usable unix.CPUSet
	_ = unix.SchedGetaffinity(0, &usable) // where it fails, there are no homes
	h := fnv.New64a()
	fmt.Fprint(h, usable)
	return h.Sum64()
}

// visit moves the calling thread home, and leaves it free to go wherever it could before.
func (h Home) visit() {
	if !h.known || currentCPU() == h.cpu {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var usable, home unix.CPUSet
	if err := unix.SchedGetaffinity(0, &usable); err != nil || !usable.IsSet(h.cpu) {
		return
	}
	home.Set(h.cpu)
	if unix.SchedSetaffinity(0, &home) == nil {
		_ = unix.SchedSetaffinity(0, &usable) // it held a moment ago
	}
}

func currentCPU() int {
	var cpu uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	return int(cpu)
}
