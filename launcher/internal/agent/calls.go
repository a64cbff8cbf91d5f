package agent

import (
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// admit serves the links that the instance opens, until its listener is closed.
func (in *instance) admit() {
	for {
		stream, err := in.listener.Accept()
		if err != nil {
			return
		}
		wire.NewPeer(stream, in.answer)
	}
}

func (in *instance) answer(m wire.Message) {
	t := in.attempt
	switch body := m.Body.(type) {
	case control.Hello:
		in.welcome(m, body)
	case control.Barrier:
		go func() { m.Reply(in.barrier(body)) }()
	case control.Failure:
		// The notice precedes that of the exit on one link, so it needs no answer of its own.
		in.tell(body)
		m.Reply(nil, nil)
	case folder.Request:
		go func() {
			t.fileCalls <- struct{}{}
			response, err := in.relay(t.files, body)
			m.Reply(response, err)
			wire.Recycle(body)
			wire.Recycle(response)
			<-t.fileCalls
		}()
	case control.Share:
		go t.agent.shared.share(t.ctx, m, body.Key)
	case control.Filled:
		t.agent.shared.filled(body)
		m.Reply(nil, nil)
	case control.Save:
		go func() { m.Reply(in.save(body, m.Files[0])) }()
	case control.Load:
		go in.load(m)
	default:
		m.Refuse()
	}
}

func (in *instance) relay(launcher *wire.Peer, body any) (any, error) {
	reply, err := launcher.Call(in.attempt.ctx, in.from(body))
	if in.attempt.ctx.Err() != nil {
		return nil, wire.ErrClosed
	}
	return reply.Body, err
}

// barrier relays a barrier, and shares the host's one copy of the roster.
func (in *instance) barrier(barrier control.Barrier) (any, error) {
	t := in.attempt
	reply, err := in.relay(t.launcher, barrier)
	switch roster, _ := reply.(control.Roster); {
	case roster.Members != nil:
		t.roster = roster
		close(t.rosterKnown)
	case roster.Elsewhere:
		select {
		case <-t.rosterKnown:
			return t.roster, nil
		case <-t.ctx.Done():
			return nil, wire.ErrClosed
		}
	}
	return reply, err
}

func (in *instance) welcome(m wire.Message, hello control.Hello) {
	t, a := in.attempt, in.attempt.agent
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case hello.Protocol != control.Protocol:
		m.Reply(nil, fault.Inputf("the program speaks protocol %d, but polaunch %s speaks %d: build it with the launcher's release",
			hello.Protocol, version.Release, control.Protocol))
		return
	case in.joined.PID() != 0:
		m.Reply(nil, fault.Errorf(fault.Permanent, "instance %d has joined already, and can do so only once", in.Index))
		return
	case t.stopping:
		m.Reply(nil, fault.Errorf(fault.Peer, "the job is stopping"))
		return
	}
	in.link, in.joined = m.Peer(), proc.Find(m.Peer().PID(hello.PID))
	go func() {
		<-m.Peer().Done()
		t.mu.Lock()
		defer t.mu.Unlock()
		in.link = nil
	}()
	m.Reply(control.Welcome{
		Settings: a.job, Place: in.Instance, Attempt: t.Attempt, Kernels: t.Kernels, Terminal: t.streams.Terminal,
		Instances: len(t.Plan.Instances), LocalInstances: len(t.Plan.Hosts[t.Host].Instances), Hosts: len(t.Plan.Hosts),
		Replicas: t.Plan.Replicas, IPUsPerReplica: t.Plan.IPUsPerReplica,
		Addr: a.addr.String(), Gossip: *a.launcherGossip.Load(),
	}, nil, t.memory, in.countersFile)
}
