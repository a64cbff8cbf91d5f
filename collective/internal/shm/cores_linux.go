package shm

import (
	"runtime"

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
