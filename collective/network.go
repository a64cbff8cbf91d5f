package collective

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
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
	case c.usesTCP() && c.Listener == nil:
		return fault.Inputf("members that connect over TCP need Config.Listener")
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

// usesTCP reports whether members connect to each other, for all messages or for the long ones.
func (c *Config) usesTCP() bool {
	return c.Transport == TCP || c.Transport == Auto && !slices.ContainsFunc(c.Members, func(m Member) bool { return m.TCPAddr == "" })
}

func (w *World) openMesh() {
	c := &w.config
	if c.Listener != nil && (w.oneNode() || !c.usesTCP()) {
		c.Listener.Close()
	}
	if w.oneNode() {
		return
	}
	config := mesh.Config{
		Self: c.Index, Members: len(c.Members),
		Answer: w.answer, Notified: w.notified, Aborted: w.adopt, Broken: w.meshBroken,
	}
	if c.Transport == TCP {
		config.Transport = newTCP(c)
	} else {
		transport := w.newNATS(c)
		if config.Transport, config.SpareCredit = transport, transport.SpareCredit(); c.usesTCP() {
			config.Direct = newTCP(c)
		}
	}
	w.mesh = mesh.New(config)
}

func newTCP(c *Config) *mesh.TCP {
	key := secret.Secret(c.Secret)
	tcp := &mesh.TCP{Self: c.Index, Listener: c.Listener, Key: key.Key("collective tcp " + c.Job)}
	for _, m := range c.Members {
		tcp.Addresses = append(tcp.Addresses, m.TCPAddr)
	}
	if c.Encrypt {
		tcp.TLS = key.TLS()
	}
	return tcp
}

func (s *topology) newNATS(c *Config) *mesh.NATS {
	key, addresses := secret.Secret(c.Secret), make([]string, len(c.Members))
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
