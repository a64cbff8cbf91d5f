package mesh

import (
	"runtime"
	"runtime/metrics"
)

const tolerableGarbage = 32 << 20 // in dead frames

// A garbagePacer paces the collection of the frames that come through the NATS client,
// which allocates each. Go collects when the heap has doubled. Beside a buffer of
// 1 GiB that is far too late, so this collects early, which costs almost
// nothing in a heap of numbers. It changes none of the process's settings.
type garbagePacer struct {
	garbage int
	cycles  uint64
}

func (s *garbagePacer) add(bytes int) {
	if s.garbage += bytes; s.garbage < tolerableGarbage {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(heap)
	cycles, pointers := heap[0].Value.Uint64(), heap[1].Value.Uint64()
	switch {
	case cycles > s.cycles+1: // Go collects often enough by itself
		s.garbage, s.cycles = 0, cycles
	case uint64(s.garbage) >= pointers: // a heap of pointers costs more, so it waits longer
		runtime.GC()
		s.garbage, s.cycles = 0, cycles+1
	}
}
