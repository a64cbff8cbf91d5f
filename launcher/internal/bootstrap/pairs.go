package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/doctor"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// maxPairs is how many of the following hosts each one tries, so that the check
// stays linear in a large job.
const maxPairs = 64

// checkPairs finds a firewall between hosts that the launcher itself can reach.
// A program would meet it much later, as a hang.
func (b *Agents) checkPairs(ctx context.Context, agents []*Agent) error {
	if len(agents) < 2 || b.addr.IsLoopback() {
		return nil
	}
	ring := slices.Repeat(ForDoctor(agents), 2)
	return b.each(ctx, agents, len(agents), func(ctx context.Context, a *Agent) error {
		i := slices.Index(agents, a)
		err := ring[i].Reach(ctx, ring[i+1:][:min(len(agents)-1, maxPairs)])
		if err == nil || errors.Is(err, wire.ErrClosed) {
			return a.explain(err)
		}
		return fmt.Errorf("%w; %s", err, control.PortAdvice)
	})
}

// ForDoctor returns agents as the doctor sees them.
func ForDoctor(agents []*Agent) []doctor.Host {
	list := make([]doctor.Host, len(agents))
	for i, a := range agents {
		list[i] = doctor.Host{
			Name: a.Host.Name, Err: a.Err, Ports: []string{a.NATS, a.Gossip},
			Ask: func(ctx context.Context, q doctor.Question) (doctor.Answer, error) {
				return wire.Ask[doctor.Answer](ctx, a.Control, q)
			},
		}
	}
	return list
}
