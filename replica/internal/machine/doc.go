// Package machine runs a compiled program as one replica.
//
// [New] allocates the arena and binds every op to a kernel, once. A step then walks flat lists of
// bound ops and allocates nothing. Each IPU is a lane with a goroutine and an engine of its own;
// the lanes meet at the end of each tick, as the IPUs of a real pipeline do. A program of one
// phase runs on the caller's goroutine.
//
// Every value is a []float32. A half value holds float32 numbers that its op has rounded,
// and an int32 value holds its integers' bits.
//
// The package imports ir, compile, nn, update and the collectives.
package machine
