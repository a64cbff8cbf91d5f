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

	"github.com/polaunch/polaunch/cmd/polaunch/internal/app"
)

func main() {
	os.Exit(app.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
