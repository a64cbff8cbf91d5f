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

	"github.com/polaunch/polaunch/cmd/polaunch/internal/app"
	"github.com/polaunch/polaunch/launcher"
)

func main() {
	// An agent's NATS server allocates for each message that it reads in parts. With
	// a tiny heap, Go would collect every few milliseconds. The ballast is never touched.
	var ballast []byte
	if launcher.IsAgent(os.Args[1:]) {
		ballast = make([]byte, 16<<20)
	}
	code := app.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	runtime.KeepAlive(ballast)
	os.Exit(code)
}
