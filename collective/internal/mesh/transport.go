package mesh

import (
	"context"
	"errors"
	"io"
	"time"
)

// A Transport moves frames between members. Frames from one member to another
// keep their order, but may be lost.
type Transport interface {
	// Listen starts delivering this member's frames.
	Listen(ctx context.Context, to Receiver) error
	// Dial returns ErrAbsent if nobody is listening as that member.
	Dial(ctx context.Context, member int) (Link, error)
	// Window returns how many bytes one member may have on their way to another,
	// or 0 if the transport itself holds a sender back.
	Window() int
	// Close sends off what was written, for as long as ctx allows. It then ends
	// all links, blocked writes and deliveries.
	Close(ctx context.Context)
}

// A Link leads to one member.
type Link interface {
	// Write sends the joined parts, of which the first is the header, as one frame.
	// If more follow at once, it may leave the payload to be read by the last of
	// those calls. Calls do not overlap.
	Write(parts [][]byte, more bool) error
	MaxFrame() int
	// Absent reports whether the member is known to have stopped listening.
	Absent(ctx context.Context) bool
}

// A Receiver takes what a transport receives.
type Receiver interface {
	// Deliver takes a frame, from a transport that has a window. It blocks for an idleDelay at most.
	// If the frame lies in a pooled buffer, it takes that too.
	Deliver(frame []byte, pooled *buffer)
	// Stream takes all of a member's frames, each after its length as a varint,
	// from a transport that has none. It returns when they end.
	Stream(member int, frames io.Reader)
	// Blocked says that a write has to wait, perhaps for a member that is itself
	// waiting to write to this one.
	Blocked()
	// Broken says that this member can receive no more.
	Broken(err error)
}

// ErrAbsent means that a member is not there: it has not started, or has ended.
var ErrAbsent = errors.New("it is not listening")

// handshakeTimeout leaves room for hundreds of processes on a few cores.
const handshakeTimeout = 30 * time.Second
