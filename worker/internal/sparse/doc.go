// Package sparse fits embedding tables into the trainer. Package embedding speaks
// for one replica; the trainer speaks for an instance, whose batches are laid out
// [micro batch][replica][sample]. A [Tables] here is all of an instance's replicas:
// it runs them side by side around each call to the device, and puts their state
// into the run's checkpoints, snapshots, weights and dumps.
//
// A nil *Tables is a model without tables, and all its methods do what that calls for.
package sparse
