// Package bench is the program behind polaunch bench. It checks a collective's
// result and then times it, by the method of scripts/peers/mpi_allreduce.c.
//
// The launcher's process calls Parse, and hands the Options to every instance as
// the job's payload. Each instance calls Run.
package bench
