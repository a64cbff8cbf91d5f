// Package gossip is a job's membership. The launcher, the agents and every Go
// instance join it, under a key that derives from the job's secret.
//
// Everyone joins through the launcher, which therefore knows each member at once
// and never waits for rumors to spread. The launcher and the agents then probe
// each other, and gossip reports those that stop answering. That is only a
// suspicion: a starved process looks the same, so the launcher alone decides who
// is lost.
//
// Instances are passive members. They show their metadata and answer pings, but neither
// probe nor keep a list. With hundreds of full members on a few cores, late answers breed
// suspicions and refutations until nothing else runs; with passive ones, the cost of
// joining is the same for the last instance as for the first.
package gossip

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/polaunch/polaunch/launcher/internal/control"
)

// Event says that a member has appeared, or has stopped answering.
type Event struct {
	Name  string
	Alive bool
	// An instance has metadata, and an address for [Member.Answers].
	Info *control.MemberInfo
	Addr string
}

// Options describe a member.
type Options struct {
	Name string
	Addr string              // an IP address; the port is chosen freely
	Info *control.MemberInfo // makes it passive
	// Notify gets events under gossip's lock, so it must not block.
	Notify func(Event)
}

// InstanceName is an instance's name in one attempt. A name cannot come back on another port.
func InstanceName(attempt, instance int) string {
	return fmt.Sprintf("instance %d, attempt %d", instance, attempt)
}

// AgentName is the name of the agent whose NATS server has the given address.
func AgentName(nats string) string { return "agent " + nats }

// Member is this process's part in the gossip.
type Member struct {
	list *memberlist.Memberlist
}

// Start returns a member that knows no other.
func Start(s control.Settings, o Options) (*Member, error) {
	c := memberlist.DefaultLANConfig()
	c.Name, c.AdvertiseAddr = o.Name, o.Addr
	c.SecretKey, c.Label = s.Secret.Key("gossip"), "polaunch"
	c.LogOutput = io.Discard
	c.EnableCompression = false
	// A suspicion takes about five probes, so it is there before the hang timeout is over.
	c.ProbeInterval = max(s.HangTimeout/12, 100*time.Millisecond)
	c.ProbeTimeout = c.ProbeInterval / 2
	c.GossipInterval = c.ProbeInterval / 2
	c.SuspicionMult, c.RetransmitMult, c.AwarenessMaxMultiplier = 2, 2, 2
	hooks := &hooks{Options: o}
	if o.Info != nil {
		c.ProbeInterval, c.GossipInterval, c.PushPullInterval = 0, 0, 0
		var err error
		if hooks.meta, err = json.Marshal(o.Info); err != nil {
			return nil, err
		}
	}
	c.Delegate, c.Alive = hooks, hooks
	if o.Notify != nil {
		c.Events = hooks
	}
	t, err := listen(o.Addr)
	if err != nil {
		return nil, fmt.Errorf("start gossip on %s: %w", o.Addr, err)
	}
	c.Transport, c.AdvertisePort = t, t.GetAutoBindPort()
	list, err := memberlist.Create(c)
	if err != nil {
		_ = t.Shutdown()
		return nil, fmt.Errorf("start gossip on %s: %w", o.Addr, err)
	}
	return &Member{list}, nil
}

// Addr is the member's host:port, for both TCP and UDP.
func (m *Member) Addr() string { return m.list.LocalNode().Address() }

// Join meets the member at addr. It tries until ctx ends, since a member turns
// joiners away while more than 128 are at it.
func (m *Member) Join(ctx context.Context, addr string) error {
	err := context.DeadlineExceeded
	for pause := 10 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		result := make(chan error, 1)
		go func() {
			_, err := m.list.Join([]string{addr})
			result <- err
		}()
		select {
		case err = <-result:
			if err == nil {
				return nil
			}
		case <-ctx.Done():
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return fmt.Errorf("join the gossip at %s: %w", addr, err)
}

// Answers pings a passive member.
func (m *Member) Answers(name, address string) bool {
	addr, err := net.ResolveUDPAddr("udp", address)
	if err == nil {
		_, err = m.list.Ping(name, addr)
	}
	return err == nil
}

// Close frees the ports. It says no goodbye, because exits are known from wait.
func (m *Member) Close() { _ = m.list.Shutdown() }

type hooks struct {
	Options
	meta []byte
}

var errPassive = errors.New("passive members are not listed")

// NotifyAlive keeps passive members off every list, and everyone else off theirs.
func (h *hooks) NotifyAlive(n *memberlist.Node) error {
	if n.Name == h.Name || h.Info == nil && len(n.Meta) == 0 {
		return nil
	}
	if info := new(control.MemberInfo); h.Notify != nil && json.Unmarshal(n.Meta, info) == nil {
		h.Notify(Event{Name: n.Name, Addr: n.Address(), Alive: true, Info: info})
	}
	return errPassive
}

func (h *hooks) NotifyJoin(n *memberlist.Node)  { h.Notify(Event{Name: n.Name, Alive: true}) }
func (h *hooks) NotifyLeave(n *memberlist.Node) { h.Notify(Event{Name: n.Name}) }

func (h *hooks) NodeMeta(int) []byte           { return h.meta }
func (*hooks) NotifyMsg([]byte)                {}
func (*hooks) GetBroadcasts(int, int) [][]byte { return nil }
func (*hooks) LocalState(bool) []byte          { return nil }
func (*hooks) MergeRemoteState([]byte, bool)   {}
func (*hooks) NotifyUpdate(*memberlist.Node)   {}
