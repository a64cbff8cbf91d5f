package agent

import (
	"errors"
	"os"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/environ"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/python"
)

// checkPython refuses a job whose flags need the Python package, on a host that lacks it.
func (a *agent) checkPython() error {
	if a.program.NeedsPackage == "" {
		return nil
	}
	for which, c := range a.program.Commands {
		env := environ.Merge(a.env, a.program.Extra, c.Env)
		if err := python.Check(a.ctx, a.reaper, proc.Command{Path: a.paths[which], Args: c.Args, Env: env, Tied: true}); err != nil {
			return fault.Inputf("%s: %w", a.program.NeedsPackage, err)
		}
	}
	return nil
}

var errStopping = errors.New("the attempt is stopping")

// awaitForkServer finds the process from which the instance is to be forked, or starts it.
func (in *instance) awaitForkServer() (err error) {
	t, a := in.attempt, in.attempt.agent
	if a.program.Preload == nil {
		return nil
	}
	which := a.program.CommandOf(in.Index)
	if in.server = a.forkServers[which]; in.server == nil || in.server.Gone() {
		modules, p := a.program.Preload, in.params()
		if a.job.MaxRestarts > 0 && slices.Contains(modules, "torch") {
			// The first optimizer imports this, in as much time as PyTorch itself takes.
			modules = append(slices.Clone(modules), "torch._dynamo")
		}
		c := a.program.Commands[which]
		p.Extra = slices.Concat(a.program.Extra, c.Env)
		command := proc.Command{Path: a.paths[which], Args: c.Args, Env: environ.Common(a.env, p), Files: make([]*os.File, pmiFD+1), Tied: true}
		if in.server, err = python.StartForkServer(a.reaper, command, modules); err != nil {
			return err
		}
		a.forkServers[which] = in.server
	}
	select {
	case <-in.server.Ready:
		return nil
	case <-t.stopped:
		return errStopping
	}
}

// bind puts a forked instance on its CPUs, before it has any threads.
func (in *instance) bind(pid int) error {
	if in.binding == nil {
		return nil
	}
	return in.binding.Move(pid)
}
