package instance

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"runtime/pprof"
	"strconv"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

var errAborted = fault.Mark(fault.Peer, errors.New("another instance has failed"))

func (in *Instance) connect(ctx context.Context, roster control.Roster, shared *os.File, listener net.Listener) error {
	job := in.job
	config := collective.Config{
		Job: job.Job + "-" + strconv.Itoa(job.Attempt), Secret: job.Secret, Index: in.Index(),
		SharedMemory: shared, Listener: listener, Encrypt: job.Encrypt, NATSOptions: job.Credentials().Options(),
		Transport: in.Transport(), Algorithm: job.Algorithm, Kernels: in.Kernels(),
		OpTimeout: job.CollectiveTimeout, Logger: warnings(),
	}
	for _, m := range roster.Members {
		member := collective.Member{Host: m.Host, Ranks: m.Replicas, NATSURL: "nats://" + m.NATS, TCPAddr: m.TCP}
		if job.NATSURL != "" {
			member.NATSURL = job.NATSURL
		}
		config.Members = append(config.Members, member)
	}
	if job.NATSURL != "" {
		config.Encrypt = job.Encrypt && in.Transport() == collective.TCP // the options say what the cluster needs
		var err error
		if config.NATSOptions, err = job.ClusterOptions(); err != nil {
			return err
		}
	}
	world, err := collective.Connect(ctx, config)
	if err != nil {
		return err
	}
	in.world.Store(world)
	return context.Cause(ctx) // an Abort that came just now has missed the world
}

// warnings takes what the collectives have to say, such as whom they have long waited for.
func warnings() zerolog.Logger {
	console := zerolog.ConsoleWriter{Out: os.Stderr, NoColor: true, PartsOrder: []string{zerolog.MessageFieldName}}
	return zerolog.New(console).Level(zerolog.WarnLevel)
}

// answer serves the agent's calls.
func (in *Instance) answer(m wire.Message) {
	switch body := m.Body.(type) {
	case control.Probe:
		m.Reply(in.activity(body.Stacks), nil)
	case control.Abort:
		in.abort(errAborted)
		if world := in.World(); world != nil {
			go world.Abort(errAborted)
		}
	default:
		m.Refuse()
	}
}

func (in *Instance) activity(stacks bool) control.Activity {
	var a control.Activity
	if world := in.World(); world != nil {
		for local, s := range world.Status() {
			a.Ranks = append(a.Ranks, control.Rank{
				Rank: s.Rank, Calls: s.Calls, Op: s.Op, Active: s.Active,
				Elapsed: s.Elapsed, Waiting: s.Waiting, Busy: world.Busy(local), SharesCore: s.SharesCore,
			})
		}
	}
	if stacks {
		var text bytes.Buffer
		_ = pprof.Lookup("goroutine").WriteTo(&text, 2)
		a.Stacks = text.String()
	}
	return a
}
