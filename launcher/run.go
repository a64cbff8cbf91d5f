package launcher

import (
	"context"
	"errors"
)

// AgentCommand is the hidden first argument with which the launcher starts its
// own binary on each host. A main function that calls [Run] must answer it by
// exiting with the result of [Agent].
const AgentCommand = "_agent"

// Agent runs one host's agent, given the arguments after [AgentCommand], and
// returns the process's exit code.
func Agent([]string) int { return 1 }

// Run runs the job to its end and leaves no process behind. While it runs it
// handles the process's signals. If the job itself fails, the error is an [*Error].
func Run(context.Context, Job) error { return errors.ErrUnsupported }

// Error is the failure of a job that was started.
type Error struct {
	// Code is what the launcher's process should exit with.
	Code int
	// Report gives the first cause. It may have several lines.
	Report string
}

func (e *Error) Error() string { return e.Report }
