package launcher

import (
	"context"
	"errors"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/agent"
	"github.com/polaunch/polaunch/launcher/internal/bootstrap"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/doctor"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Agent runs one host's agent if args, the process's arguments after its name,
// are those with which a launcher starts one. The process must then exit with the code.
func Agent(args []string) (exitCode int, ran bool) {
	if !IsAgent(args) {
		return 0, false
	}
	return agent.Main(args[1:]), true
}

// IsAgent reports whether [Agent] would run with these arguments.
func IsAgent(args []string) bool { return len(args) > 0 && args[0] == control.AgentCommand }

// Run runs the job to its end and leaves no process behind. While it runs it
// handles the process's signals, and the end of ctx is like SIGTERM. If the job
// itself fails, the error is an [*Error].
func Run(ctx context.Context, job Job) error {
	switch {
	case (len(job.Command) == 0) == (len(job.Programs) == 0) || slices.ContainsFunc(job.Programs, func(p Program) bool { return len(p.Command) == 0 || p.Instances < 1 }):
		return errors.New("the job has no command, or more than one for an instance")
	case job.MaxRestarts < 0 || job.Grace < 0:
		return errors.New("the job's MaxRestarts or Grace is negative")
	}
	return withSession(job, func(s *session) error {
		if job.Meets() {
			return s.runNode(ctx, job)
		}
		return s.lead(ctx, job, nil)
	})
}

// Doctor examines the job's hosts, and reports to its Stdout. It returns an error if the job could not start.
func Doctor(ctx context.Context, job Job) error {
	if job.Meets() {
		return fault.Inputf("doctor reaches hosts by itself, so it needs a host list and not --nnodes")
	}
	job.Record, job.Name = false, ""
	return withSession(job, func(s *session) error {
		return s.interruptible(ctx, func(ctx context.Context) error {
			c, err := s.configure(&job, nil)
			if err != nil {
				return err
			}
			agents := bootstrap.New(c.agents, func(_ *bootstrap.Agent, m wire.Message) { m.Reply(nil, nil) }, func(gossip.Event) {})
			defer agents.Close()
			started, err := agents.Start(ctx, c.machine.Plan.AllHosts(), 0, 0, nil)
			if err != nil {
				return err
			}
			return doctor.Run(ctx, s.console.Stdout, bootstrap.ForDoctor(started))
		})
	})
}
