package launcher

import (
	"context"
	"errors"
	"os"
	"os/signal"

	"github.com/polaunch/polaunch/launcher/internal/agent"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
)

// AgentCommand is the hidden first argument with which the launcher starts its
// own binary on each host. A main function that calls [Run] must answer it by
// exiting with the result of [Agent].
const AgentCommand = control.AgentCommand

// Agent runs one host's agent, given the arguments after [AgentCommand], and
// returns the process's exit code.
func Agent(args []string) int { return agent.Main(args) }

// Error is the failure of a job that was started, or its interruption.
type Error struct {
	// Code is what the launcher's process should exit with.
	Code int
	// Report gives the first cause. It may have several lines, or be empty.
	Report string
}

func (e *Error) Error() string { return e.Report }

// Run runs the job to its end and leaves no process behind. While it runs it
// handles the process's signals, and the end of ctx is like SIGTERM. If the job
// itself fails, the error is an [*Error].
func Run(ctx context.Context, job Job) error {
	if len(job.Command) == 0 {
		return errors.New("the job has no command")
	}
	config, err := job.configure()
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 16)
	defer signal.Stop(signals)
	config.Signals = signals
	if config.Plan.Rendezvous {
		err = job.runNode(ctx, config, signals)
	} else {
		err = supervise(ctx, config, signals)
	}
	if ended, ok := errors.AsType[*supervisor.Error](err); ok {
		return (*Error)(ended)
	}
	return err
}

func supervise(ctx context.Context, config supervisor.Config, signals chan os.Signal) error {
	if dir := config.Console.LogDir; dir != "" {
		config.Log.Info().Msgf("logs go to %s", dir)
	}
	signal.Notify(signals, supervisor.Signals()...)
	return supervisor.Run(ctx, config)
}
