package mesh

import (
	"sync/atomic"
	"time"
)

// longFrame is the least data that is worth holding back for its Recv.
const longFrame = 8 << 10

// A demand paces the goroutine that delivers a carrier's frames.
//
// A long frame that comes before its Recv lies in a buffer until it has left the
// cache, and both copies are then slow. So while the ranks are busy between two
// Recvs, that goroutine stands aside and leaves the data in the socket. It goes on
// once any rank waits for any frame, or after a nap.
type demand struct {
	waiting atomic.Int32 // ranks
	recent  atomic.Bool  // one has waited since the last nap
	bell    chan struct{}
}

func (d *demand) begin() {
	d.waiting.Add(1)
	d.recent.Store(true)
	signal(d.bell)
}

func (d *demand) end() { d.waiting.Add(-1) }

func (d *demand) await() {
	var napped <-chan time.Time
	for d.waiting.Load() == 0 && d.recent.Load() {
		if napped == nil {
			napped = time.After(nap)
		}
		select {
		case <-d.bell:
		case <-napped:
			d.recent.Store(false)
			return
		}
	}
}
