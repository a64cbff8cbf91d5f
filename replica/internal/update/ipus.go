package update

import "github.com/polaunch/polaunch/replica/internal/threadpool"

// IPUs are those of one replica. Each updates its own tensors, on its own threads.
type IPUs struct {
	Pools []*threadpool.Pool
	// Of gives each tensor's index in Pools.
	Of []int
	// Each calls f for every IPU, in turn or all at once, and waits for them.
	Each func(f func(ipu int))
}

// A pass is the work on one chunk, with the staging area of the thread that does it.
type pass func(stage *staging, c *chunk)

// ipu is one IPU's share of the update.
type ipu struct {
	pool    *threadpool.Pool
	chunks  []*chunk
	staging []staging // by thread
	run     func(t *threadpool.Thread, lo, hi int)
}

// runner runs a pass over all chunks. Its functions are bound once, since a method value allocates.
type runner struct {
	ipus   []ipu
	each   func(f func(ipu int))
	runIPU func(ipu int)
	pass   pass
}

func newRunner(s IPUs, chunks []chunk) *runner {
	c := &runner{ipus: make([]ipu, len(s.Pools)), each: s.Each}
	for i := range chunks {
		home := &c.ipus[s.Of[chunks[i].tensor]]
		home.chunks = append(home.chunks, &chunks[i])
	}
	for i, pool := range s.Pools {
		at := &c.ipus[i]
		at.pool, at.staging = pool, make([]staging, pool.Threads())
		for thread := range at.staging {
			for kind := range slotCount {
				at.staging[thread][kind] = make([]float32, chunkLen)
			}
		}
		at.run = func(t *threadpool.Thread, lo, hi int) {
			for _, chunk := range at.chunks[lo:hi] {
				c.pass(&at.staging[t.Index], chunk)
			}
		}
	}
	c.runIPU = func(i int) {
		at := &c.ipus[i]
		at.pool.Split(len(at.chunks), 2, at.run)
	}
	return c
}

func (c *runner) run(p pass) {
	c.pass = p
	c.each(c.runIPU)
}

// scratch returns room for one chunk of one state tensor, which is free between steps.
func (c *runner) scratch(n int) []float32 { return c.ipus[0].staging[0][0][:n] }
