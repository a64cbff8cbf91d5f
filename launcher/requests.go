package launcher

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/jobs"
	"github.com/polaunch/polaunch/launcher/internal/plan"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// stopRequest stands among the signals for polaunch stop.
type stopRequest struct{}

func (stopRequest) Signal()        {}
func (stopRequest) String() string { return requestStop }

// answer serves the commands that reach a running job from another terminal.
func (s *session) answer(request jobs.Request) (string, error) {
	l := s.loop.Load()
	switch {
	case request.Command == requestStop:
		s.signals <- stopRequest{}
		return "", nil
	case l == nil:
		return "", fault.Inputf("this polaunch has not started the job, or is not its node 0")
	case request.Command == requestStacks:
		return l.stacks(), nil
	case l.leader != nil:
		return "", fault.Inputf("the job's nodes are started by you, so start or stop polaunch on the node instead")
	}
	list, err := hosts.Parse(request.Host)
	if err != nil || len(list) != 1 {
		return "", fault.Mark(fault.Input, cmp.Or(err, errors.New("name one host at a time")))
	}
	markSelf(list)
	done := make(chan error, 1)
	if request.Command == requestAdd {
		l.post(supervisor.HostOffered{Host: list[0], Call: done})
	} else {
		l.post(supervisor.HostWithdrawn{Host: list[0].Name, Call: done})
	}
	return "", <-done
}

const stacksTimeout = 10 * time.Second

func (l *loop) stacks() string {
	text := make(chan string, 1)
	l.postFunc(func() supervisor.Event {
		instances, links := l.machine.Status(l.about).Instances, map[string]*wire.Peer{}
		for host, agent := range l.live {
			links[host] = agent.Control
		}
		go func() { text <- failure.Stacks(probeAll(l.ctx, instances, links)) }()
		return nil
	})
	select {
	case t := <-text:
		return t
	case <-time.After(2 * stacksTimeout): // the job has ended
		return ""
	}
}

func probeAll(ctx context.Context, instances []jobs.Instance, links map[string]*wire.Peer) []failure.Late {
	ctx, cancel := context.WithTimeout(ctx, stacksTimeout)
	defer cancel()
	all := make([]failure.Late, len(instances))
	var probing sync.WaitGroup
	for i, in := range instances {
		if all[i].Instance = (plan.Instance{Index: in.Instance, Host: in.Host}); links[in.Host] != nil {
			probing.Go(func() {
				all[i].Activity, _ = wire.Ask[control.Activity](ctx, links[in.Host], control.To{Instance: in.Instance, Body: control.Probe{Stacks: true}})
			})
		}
	}
	probing.Wait()
	return all
}
