package launcher

import (
	"context"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/launch"
	"github.com/polaunch/polaunch/launcher/internal/doctor"
	"github.com/polaunch/polaunch/launcher/internal/fleet"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// examine is polaunch doctor. It returns an error if the job could not start.
func examine(ctx context.Context, job launch.Spec) error {
	if job.Meets() {
		return fault.Inputf("doctor reaches hosts by itself, so it needs a host list and not --nnodes")
	}
	config, err := configure(job)
	if err != nil {
		return err
	}
	f := fleet.New(config.Config, func(_ *fleet.Agent, m wire.Message) { m.Reply(nil, nil) }, func(gossip.Event) {})
	defer f.Close()
	agents, err := f.Start(ctx, config.Plan.AllHosts(), 0, 0)
	if err != nil {
		return err
	}
	return doctor.Run(ctx, job.Stdout, fleet.Patients(agents))
}
