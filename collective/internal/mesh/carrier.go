package mesh

import (
	"context"
	"errors"
	"time"
)

// A Carrier moves frames between members. Frames from one member to another
// keep their order, but may be lost.
type Carrier interface {
	// Listen starts delivering this member's frames.
	Listen(ctx context.Context, to Receiver) error
	// Dial returns ErrAbsent if nobody is listening as that member.
	Dial(ctx context.Context, member int) (Link, error)
	// Window returns how many bytes one member may have on their way to another,
	// or 0 if the carrier itself holds a sender back.
	Window() int
	// Close sends off what was written, for as long as ctx allows. It then ends
	// all links, blocked writes and deliveries.
	Close(ctx context.Context)
}

// A Link leads to one member.
type Link interface {
	// Write sends the joined parts as one frame. Calls do not overlap.
	Write(parts [][]byte) error
	MaxFrame() int
	// Absent reports whether the member is known to have stopped listening.
	Absent(ctx context.Context) bool
}

// A Receiver takes what a carrier delivers. Its methods do not block.
type Receiver interface {
	// Deliver takes a frame. It calls recycle, if not nil, when it is done with it.
	Deliver(frame []byte, recycle func())
	// Ended says that all of a member's frames have been delivered.
	Ended(member int)
	// Broken says that this member can receive no more.
	Broken(err error)
}

// ErrAbsent means that a member is not there: it has not started, or has ended.
var ErrAbsent = errors.New("it is not listening")

// handshakeTimeout leaves room for hundreds of processes on a few cores.
const handshakeTimeout = 30 * time.Second
