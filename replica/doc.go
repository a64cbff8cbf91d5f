// Package replica is a simulated IPU: it computes real numbers on the CPU, within a model of the
// device's memory, and estimates the cycles that the device would take.
//
// Work has three parts. A [Graph] describes what one replica does with one micro batch:
//
//	g := replica.NewGraph()
//	x := g.Input("x", replica.Float32, 32, 784)
//	labels := g.Input("labels", replica.Int32, 32)
//	logits := x.Linear("hidden", 256).ReLU().Linear("out", 10)
//	g.Minimize(logits.CrossEntropy(labels).Mean(), optimizer.Config{Type: optimizer.AdamW})
//
// [Compile] adds the gradients, applies the [Options], and plans where every tensor lives.
// It needs no device, and fails if the result would not fit one.
//
// The [Executable] is then attached and run. Attached to nothing in particular, it runs all its
// replicas in this process. Under the launcher, it is given the groups of the instance's replicas.
// A step runs a flat list of kernels in one arena and allocates nothing.
//
// Options that only move work or memory around, such as pipelining and recomputation,
// never change a bit of the result.
//
// The package imports collective, and nothing of the launcher or the trainer.
package replica
