package shm

import "math/bits"

// cores is a set of a host's CPUs, one bit for each.
type cores [16]uint64

func (c *cores) add(cpu int)      { c[cpu/64] |= 1 << (cpu % 64) }
func (c *cores) has(cpu int) bool { return c[cpu/64]>>(cpu%64)&1 != 0 }

func (c *cores) count() (n int) {
	for _, word := range c {
		n += bits.OnesCount64(word)
	}
	return n
}

// addCores records the cores that this process may use.
func (r roster) addCores() {
	for i, word := range usableCores() {
		r.header.cores[i].Or(word)
	}
}

func (r roster) allCores() (all cores) {
	for i := range all {
		all[i] = r.header.cores[i].Load()
	}
	return all
}

// Cores counts the cores of all processes that have entered. Each may be bound
// to a few of them, as by --numa-aware.
func (r roster) Cores() int {
	all := r.allCores()
	return all.count()
}

// A Home is the core to which a process returns at each Sync. The zero value is none.
//
// Where processes take turns on the cores, the fullest core sets the pace. Linux
// often leaves them uneven for many turns, since a process that yields looks busy.
type Home struct {
	cpu   int
	known bool
}

// Home deals the cores out to a host's processes, and returns the index'th one's, which
// is this one's. It returns none for a process that is bound already, and unless each core
// gets as many, and more than one: then jobs that share a machine crowd no core more than another.
func (r roster) Home(index, processes int) Home {
	all := r.allCores()
	n := all.count()
	if usableCores() != all || n < 2 || processes <= n || processes%n != 0 {
		return Home{}
	}
	for cpu, skip := 0, index%n; ; cpu++ {
		if all.has(cpu) {
			if skip--; skip < 0 {
				return Home{cpu, true}
			}
		}
	}
}

// firstCores stands in where the system does not say which n cores a process has.
func firstCores(n int) (c cores) {
	for cpu := range min(n, 64*len(c)) {
		c.add(cpu)
	}
	return c
}
