// Package machine runs a compiled program as one replica.
//
// [New] allocates the arena and binds every op to a kernel, once. A step then walks flat lists of
// bound ops and allocates nothing. Each IPU has a goroutine and a thread pool of its own,
// and the IPUs meet at the end of each tick, as those of a real pipeline do. A program of one
// phase runs on the caller's goroutine.
//
// The package imports ir, ops, threadpool, update and the collectives.
package machine
