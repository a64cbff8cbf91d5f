// Polaunch starts a training job on one host or many. It launches any program, as
// poprun, torchrun and mpirun do, and has a trainer of its own.
//
//	polaunch -n 16 train
//	polaunch -H a,b --nproc-per-node 8 train.py
//
// Run polaunch --help for the commands and flags.
package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/polaunch/polaunch/cmd/polaunch/internal/app"
	"github.com/polaunch/polaunch/launcher"
)

func main() {
	if os.Getenv("GOGC") == "" {
		tuneCollector(os.Args[1:])
	}
	os.Exit(app.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func tuneCollector(args []string) {
	if app.HasTables(args) {
		// Go lets a heap double between collections. Rows and keys hold no pointers, so collecting more often costs next to nothing.
		debug.SetGCPercent(20)
		return
	}
	// Starting allocates about 4 MiB, and collecting there would take a tenth of its time. This moves the first collection to 8 MiB.
	usual := debug.SetGCPercent(200)
	// An agent stays so, since its NATS server allocates for each message that it reads in parts.
	if !launcher.IsAgent(args) {
		runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
	}
}
