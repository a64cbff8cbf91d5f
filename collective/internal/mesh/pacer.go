package mesh

import (
	"sync/atomic"
	"time"
)

// longFrame is the least data that is worth holding back for its Recv.
const longFrame = 8 << 10

// A pacer paces the goroutine that delivers a transport's frames.
//
// A long frame that comes before its Recv lies in a buffer until it has left the
// cache, and both copies are then slow. So while the ranks are busy between two
// Recvs, that goroutine stands aside and leaves the data in the socket. It goes on
// once any rank waits for any frame, or after an idleDelay.
type pacer struct {
	waiting atomic.Int32 // ranks
	recent  atomic.Bool  // one has waited since the last idleDelay
	wake    chan struct{}
}

func (d *pacer) begin() {
	d.waiting.Add(1)
	d.recent.Store(true)
	signal(d.wake)
}

func (d *pacer) end() { d.waiting.Add(-1) }

func (d *pacer) await() {
	var idle <-chan time.Time
	for d.waiting.Load() == 0 && d.recent.Load() {
		if idle == nil {
			idle = time.After(idleDelay)
		}
		select {
		case <-d.wake:
		case <-idle:
			d.recent.Store(false)
			return
		}
	}
}
