// Package kernel holds the arithmetic loops that the collectives, the device
// and the optimizers share, each in AVX-512, in AVX2 and in plain Go.
//
// Kernels are methods of a [Set], work on slices and allocate nothing. The
// first slice gives the length; a shorter operand is a bug in the caller, and
// panics. An output may be the very same slice as an input, but must not
// overlap one otherwise.
//
// # Same bits
//
// An element's result never depends on its position in a call, so a slice may
// be cut anywhere, and a matrix product between any rows or columns. Sums have
// one fixed order, given with each kernel.
//
// Only the matrix products fuse multiplications with additions, and only in
// assembly. Every other kernel gives the same bits in every set and on every
// architecture, the sign and payload of a NaN aside. That is why the Go code
// wraps products in float32(...): it forbids the compiler to fuse them.
//
// # Layout
//
// A kernel's method first calls its vector routine, which handles whole groups
// of 16 elements and returns how many it did: none, in the Go set. The plain
// loop that follows does the rest, so it is at once the portable kernel, the
// tail of the fast ones, and the twin that tests hold them to.
//
// The vector routines are written once, for any register width, in the module
// under gen. Run go generate after changing it.
//
// The package imports nothing of polaunch but internal/random.
package kernel

//go:generate go run -C gen .
