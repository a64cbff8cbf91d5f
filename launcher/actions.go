package launcher

import (
	"time"

	"github.com/polaunch/polaunch/launcher/internal/bootstrap"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// perform carries out the machine's actions. Whatever may take long gets a goroutine, and returns as an event.
func (l *loop) perform(actions []supervisor.Action) {
	for _, action := range actions {
		switch a := action.(type) {
		case supervisor.StartAgents:
			l.startAgents(a)
		case supervisor.Admit:
			l.leader.Admit(a.On)
		case supervisor.Reject:
			l.leader.Reject(a.Host, a.Err)
		case supervisor.Started:
			l.started()
		case supervisor.Retire:
			l.agents.Retire(l.live[a.Host])
			delete(l.live, a.Host)
		case supervisor.Send:
			l.live[a.Host].Control.Notify(a.Body)
		case supervisor.Ask:
			go l.ask(l.live[a.Host], a)
		case supervisor.Reply:
			if m, ok := a.Call.(wire.Message); ok {
				m.Reply(a.Body, a.Err)
			} else {
				a.Call.(chan error) <- a.Err
			}
		case supervisor.Ping:
			go func() {
				l.post(supervisor.PingAnswered{Ping: a, Answered: l.agents.Answers(gossip.InstanceName(a.Attempt, a.Instance), a.Addr)})
			}()
		case supervisor.CheckBusy:
			if l.live[a.Host].Busy() {
				l.post(supervisor.HostBusy(a))
			}
		case supervisor.CopyShards:
			go l.copyShards(a, l.agents.Credentials())
		case supervisor.OpenFiles:
			l.files.Admit(a.Attempt)
		case supervisor.CloseFiles:
			go func() {
				l.files.Admit(-1)
				l.post(supervisor.FilesClosed{})
			}()
		case supervisor.Log:
			l.log.WithLevel(levels[a.Level]).Msg(a.Text)
		case supervisor.Publish:
			status := l.machine.Status(l.about)
			l.status.Publish(status)
			l.leader.Publish(status)
		case supervisor.End:
			l.end, l.interrupted = &a, l.interrupted || a.Interrupted
		}
	}
}

func (l *loop) ask(agent *bootstrap.Agent, a supervisor.Ask) {
	reply, err := agent.Control.Call(l.ctx, a.Body)
	l.post(supervisor.Answer{Ask: a, Reply: reply.Body, Err: err})
}

// startAgents tries again if an agent dies on the way. Nothing has run yet, so one such try needs no --max-restarts.
func (l *loop) startAgents(start supervisor.StartAgents) {
	var model *bootstrap.Agent
	var old []*bootstrap.Agent
	for _, model = range l.live {
		break
	}
	for _, host := range start.Hosts {
		if start.Rebind {
			old = append(old, l.live[host.Name])
			delete(l.live, host.Name)
		}
	}
	l.starting.Go(func() {
		if start.Rebind {
			l.agentsStarted(l.agents.Rebind(l.ctx, old), nil)
		} else {
			l.agentsStarted(l.agents.Start(l.ctx, start.Hosts, start.Required, max(l.config.machine.MaxRestarts, 1), model))
		}
	})
}

func (l *loop) agentsStarted(agents []*bootstrap.Agent, err error) {
	l.postFunc(func() supervisor.Event {
		event := supervisor.AgentsStarted{Err: err}
		for _, a := range agents {
			event.Agents = append(event.Agents, supervisor.Agent{
				Host: a.Host, Err: a.Err, Hostname: a.Hostname, Addr: a.Addr.String(), NATS: a.NATS, Kernels: a.Kernels, Local: a.Local(), Held: a.Held,
			})
			if err == nil && a.Err == nil {
				l.live[a.Host.Name] = a
				go l.watch(a)
			}
		}
		return event
	})
}

func (l *loop) watch(a *bootstrap.Agent) {
	a.Wait()
	at := time.Now()
	l.postFrom(a, supervisor.AgentGone{Host: a.Host.Name, At: at, Why: a.Why()})
}
