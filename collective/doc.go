// Package collective provides all-reduce and its relatives for Go programs,
// over shared memory inside a host and NATS or TCP between hosts.
//
// A program started by polaunch gets its [Group] from launcher/instance. Any
// other makes a [World] with [Connect], and a test makes one with [Local]. Each
// rank is driven by a goroutine of its own, and all ranks of a group make the
// same calls in the same order:
//
//	err := collective.AllReduce(ctx, g, gradients, collective.Mean)
//
// Operations work on ordinary slices, and faster on buffers from [Alloc].
// [Group.Start] makes them asynchronous. [Group.Split] and [Group.Subgroup] make
// further groups, which can be in use at the same time. [StartSend] and [StartRecv]
// match messages by tag, and receive from any source.
//
// # Same bits
//
// By default a reduction adds ranks (0,1), (2,3), ..., then those sums in pairs,
// and so on, with an odd one out moving up unchanged. The result is the same to
// the bit on every rank, for any placement of the ranks and any transport.
//
// # Failure
//
// An operation that fails ends the whole world: every pending and later
// operation returns an error, in every process, and the buffers of the failed
// ones hold nothing useful. That goes for a cancelled context, a bad argument,
// a peer that died or left, a lost frame and a timeout. If ranks disagree on a
// call, none returns success, and the error shows who called what.
//
// # Inside
//
// internal/schedule turns a call into steps, execute.go runs them, internal/arith
// does the arithmetic, and internal/shm and internal/mesh move the bytes. A
// watchdog (watchdog.go) owns every deadline. The package links the NATS client but
// not the server, and knows nothing of the launcher or the trainer.
package collective
