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
			l.starting.Go(func() { l.startAgents(a) })
		case supervisor.Retire:
			l.agents.Retire(l.live[a.Host])
			delete(l.live, a.Host)
		case supervisor.Send:
			l.live[a.Host].Control.Notify(a.Body)
		case supervisor.Ask:
			go l.ask(l.live[a.Host], a)
		case supervisor.Reply:
			a.Call.(wire.Message).Reply(a.Body, a.Err)
		case supervisor.Ping:
			go func() {
				l.post(supervisor.PingAnswered{Ping: a, Answered: l.agents.Answers(gossip.InstanceName(a.Attempt, a.Instance), a.Addr)})
			}()
		case supervisor.CheckBusy:
			if l.live[a.Host].Busy() {
				l.post(supervisor.HostBusy(a))
			}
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
			l.status.Publish(l.machine.Status(l.about))
		case supervisor.End:
			l.end = &a
		}
	}
}

func (l *loop) ask(agent *bootstrap.Agent, a supervisor.Ask) {
	reply, err := agent.Control.Call(l.ctx, a.Body)
	l.post(supervisor.Answer{Ask: a, Reply: reply.Body, Err: err})
}

// startAgents tries again if an agent dies on the way. Nothing has run yet, so one such try needs no --max-restarts.
func (l *loop) startAgents(start supervisor.StartAgents) {
	agents, err := l.agents.Start(l.ctx, start.Hosts, start.Required, max(l.config.machine.MaxRestarts, 1))
	l.postFunc(func() supervisor.Event {
		event := supervisor.AgentsStarted{Err: err}
		for _, a := range agents {
			event.Agents = append(event.Agents, supervisor.Agent{
				Host: a.Host, Err: a.Err, Hostname: a.Hostname, Addr: a.Addr.String(), NATS: a.NATS, Kernels: a.Kernels, Local: a.Local(),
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
