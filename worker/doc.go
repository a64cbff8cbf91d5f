// Package worker is the trainer: the loop behind polaunch train, infer and compile,
// which a program can also run on a model of its own.
//
//	func main() {
//		model := worker.Model{Build: build, Train: samples}
//		os.Exit(instance.Report(worker.Train(context.Background(), model, os.Args[1:])))
//	}
//
// Started as polaunch -n 4 ./program, that gets the config, data order, evaluation,
// checkpoints, snapshots, signals and reports of the built-in models, which are a [Model] too.
//
// # The loop
//
// Every instance runs the same loop: fill the inputs, call the device, then exchange one
// small record with the others. The record holds the replicas' losses and any request from
// a signal, so all instances know the same things and take the same branch afterwards:
// evaluate, save, snapshot, compare weights, or stop. Instance 0 alone prints and reports,
// and all files go through the launcher, so hosts need no shared file system.
//
// The state of a run is its weights, the optimizer's state and the step. Random numbers
// and the position in the data are functions of the step, so nothing else needs saving.
//
// The package imports launcher/instance, replica and collective, and never the launcher itself.
// Config, data, checkpoints and reports are packages of their own, under internal.
package worker
