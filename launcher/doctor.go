package launcher

import (
	"context"
	"io"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/doctor"
	"github.com/polaunch/polaunch/launcher/internal/fleet"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Doctor examines the job's hosts and the connections between them, and writes
// what it finds to w. It runs no command, and returns an error if the job could not start.
func Doctor(ctx context.Context, job Job, w io.Writer) error {
	job.Command = nil
	config, err := job.configure()
	if err != nil {
		return err
	}
	if config.Plan.Rendezvous {
		return fault.Inputf("doctor reaches hosts by itself, so it needs a host list and not --nnodes")
	}
	f := fleet.New(config.Config, func(_ *fleet.Agent, m wire.Message) { m.Reply(nil, nil) }, func(gossip.Event) {})
	defer f.Close()
	agents, err := f.Start(ctx, supervisor.HostsOf(config.Plan), 0, 0)
	if err != nil {
		return err
	}
	return doctor.Run(ctx, w, fleet.Patients(agents))
}
