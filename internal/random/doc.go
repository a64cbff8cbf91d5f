// Package random provides counter-based random numbers.
//
// A [Stream] has no position and no mutable state. It is a pure function from
// an element's index to a number, so any replica or thread can compute any part
// of a random tensor, a recomputed dropout mask equals the first one, and the
// whole random state of a run is its seed and its step.
//
// The numbers are part of what a seed means: changing them changes every
// user's results. They are not fit for secrets.
//
// The package imports only the standard library.
package random
