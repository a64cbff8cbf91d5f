// Package ir is the data that the graph builder, the compiler and the machine hand to each other.
//
// A [Graph] is a list of ops in execution order over values that are each written once.
// The builder makes one, and every compiler pass rewrites it. A [Program] is the compiler's
// result: the final graph cut into phases, with a place in memory for every value.
// Both are plain data that encode as JSON, which is how they are hashed and stored.
//
// The package imports nothing of polaunch.
package ir
