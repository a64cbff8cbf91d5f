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
// [Load] opens a finished run, so that a program can predict with it.
//
// [Prepare], [Serve], [Compile], [Generate], [Inspect] and [Compare] are the trainer's commands, as cmd/polaunch calls them.
//
// The work is done in internal packages, each of which imports only those after it: train (the loop), evaluate (scores
// and infer), trained (a finished run in one process), session (an instance in its job), device (compiling), models,
// config and data. checkpoint, sparse and report hold the state and the records.
//
// The package imports launcher/instance, replica and collective, and never the launcher itself.
package worker
