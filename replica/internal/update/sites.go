package update

import "github.com/polaunch/polaunch/replica/internal/nn"

// Sites are the IPUs of one replica. Each updates its own tensors, on its own threads.
type Sites struct {
	Engines []*nn.Engine
	// Of gives each tensor's index in Engines.
	Of []int
	// Each calls f for every site, in turn or all at once, and waits for them.
	Each func(f func(site int))
}

// A pass is the work on one chunk, with the staging area of the thread that does it.
type pass func(room *staging, c *chunk)

// site is one IPU's share of the update.
type site struct {
	engine  *nn.Engine
	chunks  []*chunk
	staging []staging // by thread
	run     func(thread, lo, hi int)
}

// crew runs a pass over all chunks. Its functions are bound once, since a method value allocates.
type crew struct {
	sites   []site
	each    func(f func(site int))
	runSite func(site int)
	pass    pass
}

func newCrew(s Sites, chunks []chunk) *crew {
	c := &crew{sites: make([]site, len(s.Engines)), each: s.Each}
	for i := range chunks {
		home := &c.sites[s.Of[chunks[i].tensor]]
		home.chunks = append(home.chunks, &chunks[i])
	}
	for i, engine := range s.Engines {
		at := &c.sites[i]
		at.engine, at.staging = engine, make([]staging, engine.Threads())
		for thread := range at.staging {
			for kind := range slotCount {
				at.staging[thread][kind] = make([]float32, chunkLen)
			}
		}
		at.run = func(thread, lo, hi int) {
			for _, chunk := range at.chunks[lo:hi] {
				c.pass(&at.staging[thread], chunk)
			}
		}
	}
	c.runSite = func(i int) {
		at := &c.sites[i]
		at.engine.Split(len(at.chunks), 2, at.run)
	}
	return c
}

func (c *crew) run(p pass) {
	c.pass = p
	c.each(c.runSite)
}

// scratch returns room for one chunk of one state tensor, which is free between steps.
func (c *crew) scratch(n int) []float32 { return c.sites[0].staging[0][0][:n] }
