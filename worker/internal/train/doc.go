// Package train is the training loop.
//
// Every instance runs the same loop: fill the inputs, call the device, then exchange one
// small record with the others. The record holds the replicas' losses and any request from
// a signal, so all instances know the same things and take the same branch afterwards:
// evaluate, save, snapshot, compare weights, or stop. Instance 0 alone prints and reports,
// and all files go through the launcher, so hosts need no shared file system.
//
// The state of a run is its weights, the optimizer's state, the best weights so far and the step. Random numbers
// and the position in the data are functions of the step, so nothing else needs saving.
package train
