package update

import "github.com/polaunch/polaunch/replica/internal/threadpool"

// IPUs are those of one replica. Each updates its own tensors, on its own threads.
type IPUs struct {
	Pools []*threadpool.Pool
	// Of gives each tensor's index in Pools.
	Of []int
	// Each calls f for every IPU, in turn or all at once, and waits for them.
	Each func(f func(ipu int))

	// The current pass, and what runs it on one IPU. That is bound once, since a closure allocates.
	pass  func(t *threadpool.Thread, c *chunk)
	share func(ipu int)
}

func (s *IPUs) assign(chunks []chunk) {
	own, bodies := make([][]*chunk, len(s.Pools)), make([]func(*threadpool.Thread, int, int), len(s.Pools))
	for i := range chunks {
		home := s.Of[chunks[i].tensor]
		own[home] = append(own[home], &chunks[i])
	}
	for ipu := range bodies {
		bodies[ipu] = func(t *threadpool.Thread, lo, hi int) {
			for _, c := range own[ipu][lo:hi] {
				s.pass(t, c)
			}
		}
	}
	s.share = func(ipu int) { s.Pools[ipu].Split(len(own[ipu]), 2, bodies[ipu]) }
}

// run makes a pass over all chunks.
func (s *IPUs) run(pass func(t *threadpool.Thread, c *chunk)) {
	s.pass = pass
	s.Each(s.share)
}
