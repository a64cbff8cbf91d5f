// Package ops defines the device's operators. Each is one [Def], which holds all that the builder,
// the compiler and the machine know of it: its name, shape rule, kernel, gradient and cost.
//
// To add an operator, add one file like softmax.go: a constant for its kind, and a call of define.
// A backward op that only its gradient rule emits is defined beside it, with no shape rule.
// An operator with no gradient rule is an error wherever a gradient has to pass through it.
//
// Seven files hold no operator:
//
//	def.go       what a definition has, and the table of them
//	exec.go      what a kernel sees
//	autodiff.go  the backward pass, and what a gradient rule may call
//	cost.go      the cost model
//	strided.go   iteration over broadcast, transposed and sliced tensors
//	sliding.go   the geometry of convolutions and pools
//	spans.go     coefficients and sums for each channel
//
// Every value is a row-major []float32. A half value holds float32 numbers, which the machine
// rounds after the kernel, and an int32 value holds its integers' bits. A kernel allocates nothing
// once the threads' buffers have grown, and the order of its sums depends on the shapes alone.
//
// Of the device, the package imports ir and threadpool.
package ops
