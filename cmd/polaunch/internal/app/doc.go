// Package app is polaunch's command line: it reads the arguments, makes one call
// into the launcher or the trainer, and turns the result into an exit code.
//
// The same binary is also each host's agent and each instance of a built-in
// command. Those roles have hidden first arguments, and skip all flag parsing.
package app
