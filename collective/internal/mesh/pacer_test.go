package mesh

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// A feeder plays the transport of member 0, for frames from member 1.
type feeder struct {
	*Mesh
	sent uint64
}

func newFeeder(members int) *feeder {
	return &feeder{Mesh: New(Config{Members: members, Transport: &NATS{URLs: make([]string, members)}})}
}

// deliver returns how long a long frame was held back.
func (f *feeder) deliver(lane uint64, content byte) time.Duration {
	h, start := header{sender: 1, seq: f.sent, stream: Stream{Group: lane}}, time.Now()
	f.sent++
	receiver{f.Mesh}.Deliver(append(h.append(nil), bytes.Repeat([]byte{content}, longFrame)...), nil)
	return time.Since(start)
}

// await returns once a Recv waits or has ended.
func (f *feeder) await(ctx context.Context, lane uint64, frames int) (into []byte, ended <-chan error) {
	into, result := make([]byte, frames*longFrame), make(chan error, 1)
	go func() { result <- f.Recv(ctx, 1, Stream{Group: lane}, 0, [][]byte{into}, nil) }()
	synctest.Wait()
	return into, result
}

func TestFramesWaitForABusyRankForOneNapAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for members, pause := range map[int]time.Duration{2: idleDelay, 16: 0} {
			f := newFeeder(members)
			held := func(when string, lane uint64, want time.Duration) {
				if got := f.deliver(lane, 1); got != want {
					t.Errorf("%d members, %s: held for %v, want %v", members, when, got, want)
				}
			}
			held("before any Recv", 1, 0)
			_, ended := f.await(t.Context(), 0, 1)
			held("while a rank waits for another stream", 1, 0)
			held("while its rank waits", 0, 0)
			check(t, <-ended)
			held("after a Recv", 0, pause)
			held("after a nap", 0, 0)
		}
	})
}

func TestACancelledRecvIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeeder(2)
		ctx, cancel := context.WithCancel(t.Context())
		into, ended := f.await(ctx, 0, 2)
		f.deliver(0, 1)
		if cancel(); !errors.Is(<-ended, context.Canceled) {
			t.Error("half a message ended a Recv")
		}
		if f.deliver(0, 2); into[0] != 1 || into[longFrame] != 0 {
			t.Errorf("the halves begin with %d and %d", into[0], into[longFrame])
		}
	})
}
