package launcher

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/failure"
	"github.com/polaunch/polaunch/launcher/internal/jobs"
	"github.com/polaunch/polaunch/launcher/internal/plan"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

const stacksTimeout = 10 * time.Second

// Stacks describes where the instances of a job that [Status] lists are, by their Go
// or Python stacks. Equal ones are shown once. The job goes on undisturbed.
func Stacks(id string) (string, error) {
	socket, err := jobs.SocketOf(id)
	if err != nil {
		return "", err
	}
	text, err := jobs.Ask(socket, jobs.Request{Command: requestStacks}, requestTimeout)
	if text == "" && err == nil {
		return "", errors.New("the job has no instances at the moment")
	}
	return text, err
}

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
