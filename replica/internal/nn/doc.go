// Package nn runs the layers of a neural network, forward and backward, on raw
// float32 slices and on as many threads as it is given.
//
// Every routine is a method of an [Engine]. Tensors are row-major, outputs come
// first, and nothing is allocated once the scratch memory has grown. Shapes are
// the compiler's job: a slice of the wrong length panics.
//
// Threads share out rows, columns, elements or attention heads. The order of a
// sum depends on the shapes alone, so the number of threads, and which of them
// takes which part, changes no bit of any result.
//
// The package knows nothing of graphs. It imports internal/kernel and
// internal/random.
package nn
