// Package launcher runs a program as a job of many instances, on one host or many,
// as the polaunch command does. The program that is launched needs nothing of this
// package; if it is written in Go, it may import launcher/instance.
//
// [Run] places the instances, starts an agent on each host, and supervises one
// attempt after another. It knows nothing of training: the trainer is a program
// that it launches like any other.
//
//	launcher ── agent (host 0) ── instances 0, 1
//	   └─ ssh ─ agent (host 1) ── instances 2, 3
//
// Agents are the caller's own binary, so its main function must begin with
//
//	if code, ran := launcher.Agent(os.Args[1:]); ran {
//		os.Exit(code)
//	}
//
// docs/architecture.md describes the internal packages.
package launcher
