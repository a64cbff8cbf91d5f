package shm

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// usableCores returns those on which the calling thread may run.
func usableCores() (c cores) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return firstCores(runtime.NumCPU())
	}
	for cpu := range 64 * len(c) {
		if set.IsSet(cpu) {
			c.add(cpu)
		}
	}
	return c
}

// visit moves the calling thread home, and leaves it free to go wherever it could before.
func (h Home) visit() {
	if !h.known || !h.away() {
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

// away reports whether the calling thread is known to be on another core.
func (h Home) away() bool {
	var cpu uint32
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	return errno == 0 && int(cpu) != h.cpu
}
