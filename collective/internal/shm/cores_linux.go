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

// currentCore returns the one on which the calling thread runs.
func currentCore() (cpu int32) {
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	return cpu
}

// leaveCore moves the calling thread to another of its cores, if it has one. It does not bind it there.
func leaveCore(cpu int) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var usable unix.CPUSet
	if unix.SchedGetaffinity(0, &usable) != nil {
		return
	}
	others := usable
	others.Clear(cpu)
	if unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &usable) // it has just been allowed these
	}
}
