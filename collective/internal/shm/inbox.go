package shm

import "sync/atomic"

// An Envelope announces a tagged message, which waits for its receiver in a channel.
type Envelope struct {
	Group             uint64
	Tag               int64
	From, To, Channel int32
}

// An inbox is a ring that any process writes and its owner reads.
type inbox struct {
	head, tail atomic.Uint32
	futex      atomic.Uint32
	slots      [64]struct {
		Envelope
		written atomic.Uint32 // the tail just after this slot was taken
	}
}

func (b *inbox) wake() {
	b.futex.Add(1)
	wakeAll(&b.futex)
}

// Post puts an envelope in a member's inbox, or reports that the inbox is full.
func (d directory) Post(member int, e Envelope) bool {
	b := &d.processes[member].inbox
	for {
		head, tail := b.head.Load(), b.tail.Load()
		if tail-head >= uint32(len(b.slots)) {
			return false
		}
		if b.tail.CompareAndSwap(tail, tail+1) {
			slot := &b.slots[tail%uint32(len(b.slots))]
			slot.Envelope = e
			slot.written.Store(tail + 1)
			b.wake()
			return true
		}
	}
}

// ReadInbox passes on the envelopes of this process's member, until that has called Leave.
func (d directory) ReadInbox(member int, deliver func(Envelope)) {
	b := &d.processes[member].inbox
	for {
		seen, head := b.futex.Load(), b.head.Load()
		switch slot := &b.slots[head%uint32(len(b.slots))]; {
		case d.Left(member):
			return
		case slot.written.Load() == head+1:
			deliver(slot.Envelope)
			b.head.Add(1)
		default:
			sleep(&b.futex, seen)
		}
	}
}
