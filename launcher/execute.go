package launcher

import (
	"context"
	"errors"
	"os"
	"os/signal"

	"github.com/polaunch/polaunch/internal/launch"
	"github.com/polaunch/polaunch/launcher/internal/agent"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
)

// Agent runs one host's agent if args, the process's arguments after its name,
// are those with which a launcher starts one. The process must then exit with the code.
func Agent(args []string) (exitCode int, ran bool) {
	if !isAgent(args) {
		return 0, false
	}
	return agent.Main(args[1:]), true
}

func isAgent(args []string) bool { return len(args) > 0 && args[0] == control.AgentCommand }

// Execute is [Run] for the polaunch command. Its argument's type is internal:
// other modules cannot use it, and it may change in any release.
func Execute(ctx context.Context, job launch.Spec) (err error) {
	switch {
	case job.Doctor:
		err = examine(ctx, job)
	case job.Meets():
		err = runNode(ctx, job)
	default:
		var config supervisor.Config
		if config, err = configure(job); err == nil {
			err = supervise(ctx, config)
		}
	}
	if ended, ok := errors.AsType[*supervisor.Error](err); ok {
		return (*Error)(ended)
	}
	return err
}

func supervise(ctx context.Context, config supervisor.Config) error {
	if dir := config.Console.LogDir; dir != "" {
		config.Log.Info().Msgf("logs go to %s", dir)
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, supervisor.Signals()...)
	defer signal.Stop(signals)
	config.Signals = signals
	return supervisor.Run(ctx, config)
}
