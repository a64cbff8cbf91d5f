package worker

import (
	"github.com/polaunch/polaunch/internal/command"
	"github.com/polaunch/polaunch/worker/internal/compare"
	"github.com/polaunch/polaunch/worker/internal/inspect"
)

// Commands is for cmd/polaunch alone, which Go keeps out of this package's internal folder.
// No other module can make its argument, so it is no part of the API.
func Commands(command.Permit) command.Trainer {
	return command.Trainer{Prepare: prepare, Serve: serve, Compile: compileRequest, Inspect: inspect.Path, Compare: compare.Paths}
}
