package shm

import "math/bits"

// cores is a set of a host's CPUs, one bit for each.
type cores [16]uint64

func (c *cores) add(cpu int) { c[cpu/64] |= 1 << (cpu % 64) }

// addCores records the cores that this process may use.
func (d directory) addCores() {
	for i, word := range usableCores() {
		d.header.cores[i].Or(word)
	}
}

// Cores counts the cores of all processes that have entered. Each may be bound
// to a few of them, as by --numa-aware.
func (d directory) Cores() (n int) {
	for i := range d.header.cores {
		n += bits.OnesCount64(d.header.cores[i].Load())
	}
	return n
}

// firstCores stands in where the system does not say which n cores a process has.
func firstCores(n int) (c cores) {
	for cpu := range min(n, 64*len(c)) {
		c.add(cpu)
	}
	return c
}
