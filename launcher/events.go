package launcher

import (
	"errors"
	"path/filepath"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/bootstrap"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// postFrom drops the events of an agent that has been retired meanwhile.
func (l *loop) postFrom(a *bootstrap.Agent, event supervisor.Event) {
	l.postFunc(func() supervisor.Event {
		if l.live[a.Host.Name] != a {
			return nil
		}
		return event
	})
}

// receive runs on a link's goroutine.
func (l *loop) receive(a *bootstrap.Agent, m wire.Message) {
	event := supervisor.Message{Host: a.Host.Name, Body: m.Body, Call: m}
	switch body := m.Body.(type) {
	case control.Signal: // which may come while other agents are still starting
		l.post(event)
		return
	case control.Heartbeat:
		m.Reply(nil, nil)
	case control.From:
		if request, ok := body.Body.(folder.Request); ok {
			go l.serveFile(m, body.Attempt, request)
			return
		}
	}
	l.postFrom(a, event)
}

// serveFile tells the user, once, of a file system that stalls. That is no fault of
// an instance, and a restart would not cure it.
func (l *loop) serveFile(m wire.Message, attempt int, r folder.Request) {
	timeout, path := l.config.machine.HangTimeout, filepath.Join(r.Folder, r.Name)
	notice := time.AfterFunc(timeout, func() {
		l.slowFiles.Do(func() { l.log.Warn().Msgf("still waiting, after %v, for the file system that holds %s", timeout, path) })
	})
	defer notice.Stop()
	response, err := l.files.Do(attempt, r)
	m.Reply(response, err)
	wire.Recycle(r)
	wire.Recycle(response)
}

// fromGossip runs under gossip's lock.
func (l *loop) fromGossip(e gossip.Event) {
	if e.Info != nil {
		l.post(supervisor.InstanceSeen{MemberInfo: *e.Info, Addr: e.Addr})
		return
	}
	l.postFunc(func() supervisor.Event {
		for host, a := range l.live {
			if gossip.AgentName(a.NATS) == e.Name {
				return supervisor.Suspected{Host: host, Missing: !e.Alive}
			}
		}
		return nil
	})
}

func (l *loop) fromNode(event any) {
	switch e := event.(type) {
	case hosts.Host:
		l.step(supervisor.HostOffered{Host: e})
	case control.Signal:
		l.step(supervisor.Interrupted{Signal: e.Signal, Final: true})
	case control.Superseded:
		l.step(supervisor.Superseded{})
	}
}

// outputFailed ends the job quietly if its reader has gone, as SIGPIPE would.
func (l *loop) outputFailed(err error) {
	outcome := control.Outcome{Code: 1, Report: "cannot keep the job's output: " + err.Error()}
	if errors.Is(err, syscall.EPIPE) {
		outcome = control.Outcome{Code: 128 + int(syscall.SIGPIPE)}
	}
	l.step(supervisor.Interrupted{Outcome: outcome})
}
