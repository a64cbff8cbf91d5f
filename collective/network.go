package collective

import (
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/polaunch/polaunch/collective/internal/mesh"
	"github.com/polaunch/polaunch/collective/internal/schedule"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/secret"
)

// checkAddresses checks that a world of several nodes can talk.
func (s *topology) checkAddresses(c *Config) error {
	switch {
	case s.oneNode():
		return nil
	case len(c.Secret) == 0:
		return fault.Inputf("members that talk over a network need Config.Secret")
	case c.Transport == TCP && c.Listener == nil:
		return fault.Inputf("the tcp transport needs Config.Listener")
	}
	for i, m := range c.Members {
		if c.Transport == TCP && m.TCPAddr == "" {
			return fault.Inputf("member %d has no TCPAddr", i)
		}
		if c.Transport != TCP && m.NATSURL == "" {
			return fault.Inputf("member %d has no NATSURL", i)
		}
	}
	return nil
}

func (w *World) openMesh() {
	c := &w.config
	if c.Listener != nil && (w.oneNode() || c.Transport != TCP) {
		c.Listener.Close()
	}
	if w.oneNode() {
		return
	}
	w.mesh = mesh.New(mesh.Config{
		Self: c.Index, Members: len(c.Members), Transport: w.newTransport(c),
		Answer: w.answer, Notified: w.notified, Aborted: w.adopt, Broken: w.meshBroken,
	})
}

func (s *topology) newTransport(c *Config) mesh.Transport {
	key := secret.Secret(c.Secret)
	addresses := make([]string, len(c.Members))
	if c.Transport == TCP {
		for i, m := range c.Members {
			addresses[i] = m.TCPAddr
		}
		tcp := &mesh.TCP{Self: c.Index, Addresses: addresses, Listener: c.Listener, Key: key.Key("collective tcp " + c.Job)}
		if c.Encrypt {
			tcp.TLS = key.TLS()
		}
		return tcp
	}
	for i, m := range c.Members {
		addresses[i] = m.NATSURL
	}
	options := c.NATSOptions
	if c.Encrypt {
		options = append([]nats.Option{nats.Secure()}, options...)
	}
	// The digest keeps jobs apart on a shared cluster, whatever their names hold.
	subject := "polaunch.collective." + hex.EncodeToString(key.Key("collective subject " + c.Job)[:12])
	nodesPerHost := schedule.NewLayout(s.nodes, s.hosts).NodesPerHost
	return &mesh.NATS{Self: c.Index, URLs: addresses, Subject: subject, Options: options, NodesPerHost: nodesPerHost}
}

func (w *World) meshBroken(sender int, err error) {
	who := w.nameMember(w.config.Index)
	if sender >= 0 {
		who = fmt.Sprintf("from %s to %s", w.nameMember(sender), who)
	}
	_ = w.fail(fault.Errorf(fault.Peer, "%s: %w", who, err))
}

// abortGrace is how long a rank whose peer has gone waits to be told why.
const abortGrace = 200 * time.Millisecond

// networkError ends the world because a Send or Recv with a peer failed.
func (g *group) networkError(peer int, err error) error {
	w := g.world
	if errors.Is(err, mesh.ErrDisagree) {
		return g.disagree(g.header)
	}
	select {
	case <-w.ctx.Done():
	case <-time.After(abortGrace):
	}
	return w.fail(fault.Errorf(fault.Peer, "%s lost %s: %w", describe(g.header), w.nameRanks(g.ranks[peer]), err))
}
