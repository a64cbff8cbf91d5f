package instance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/term"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/plan"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// An Option adjusts [Join]. A [Fingerprint] is one.
type Option interface{ apply(*options) }

type options struct {
	fingerprints []control.Fingerprint
	replicas     int
}

// A Fingerprint is something that must be equal on all instances, such as a hash
// of the data. If it is not, the job ends with exit code 2 and one message that
// gives each value, who has it, and its source.
type Fingerprint struct {
	Name   string // such as "training data"
	Value  string
	Source string // such as the file's path; it need not be equal
}

func (f Fingerprint) apply(o *options) {
	o.fingerprints = append(o.fingerprints, control.Fingerprint(f))
}

// DefaultReplicas is the [Option] that gives the number of replicas when there is no launcher.
type DefaultReplicas int

func (n DefaultReplicas) apply(o *options) { o.replicas = int(n) }

// Join makes this process an instance of its job, and returns once all instances
// have joined. A launched process can join once. The context bounds only the wait.
func Join(ctx context.Context, opts ...Option) (*Instance, error) {
	o := options{replicas: 1}
	Fingerprint{Name: "the version of polaunch", Value: version.Release}.apply(&o)
	for _, option := range opts {
		option.apply(&o)
	}
	address, launched := os.LookupEnv(control.AgentVariable)
	if !launched {
		return alone(o.replicas)
	}
	stream, err := wire.DialInherited(address)
	if err != nil {
		return nil, fmt.Errorf("join the job: %w", err)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	in := &Instance{abort: abort}
	in.agent = wire.NewPeer(stream, in.answer)
	if err := in.join(ctx, o.fingerprints); err != nil {
		_ = in.Close()
		if errors.Is(context.Cause(ctx), errAborted) {
			return nil, errAborted
		}
		return nil, err
	}
	return in, nil
}

func alone(replicas int) (*Instance, error) {
	world, err := collective.Local(replicas)
	if err != nil {
		return nil, err
	}
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	in := &Instance{counters: new(control.Counters), files: folder.NewService(dir)}
	in.job = control.Welcome{
		Place:     plan.Instance{Host: "localhost", Replicas: replicas},
		Instances: 1, LocalInstances: 1, Hosts: 1, Replicas: replicas, IPUsPerReplica: 1,
		Kernels: kernel.Best(),
	}
	in.job.Transport = string(collective.Auto)
	if columns, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil {
		in.job.Terminal[1] = true
		in.counters.Columns.Store(int64(columns))
	}
	in.world.Store(world)
	return in, nil
}

func (in *Instance) join(ctx context.Context, prints []control.Fingerprint) error {
	reply, err := in.agent.Call(ctx, control.Hello{Protocol: control.Protocol, PID: os.Getpid()})
	if err != nil {
		return err
	}
	shared, counters := reply.Files[0], reply.Files[1]
	defer shared.Close()
	defer counters.Close()
	in.job = reply.Body.(control.Welcome)
	if in.counters, err = control.MapCounters(counters); err != nil {
		return err
	}

	var listener net.Listener
	direct := in.Transport() == collective.Auto && in.job.NATSURL == "" // the user's own cluster carries everything
	if (direct || in.Transport() == collective.TCP) && in.Hosts() > 1 {
		if listener, err = net.Listen("tcp", net.JoinHostPort(in.job.Addr, "0")); err != nil {
			return err
		}
	}
	roster, err := in.announce(ctx, prints, listener)
	if err == nil {
		return in.connect(ctx, roster, shared, listener)
	}
	if listener != nil {
		_ = listener.Close()
	}
	return err
}

// announce shows this instance to the launcher, and waits for the roster.
func (in *Instance) announce(ctx context.Context, prints []control.Fingerprint, listener net.Listener) (roster control.Roster, err error) {
	info := &control.MemberInfo{
		Attempt: in.Attempt(), Instance: in.Index(),
		Replicas: in.LocalReplicas(),
		Digest:   control.Digest(prints),
	}
	if listener != nil {
		info.TCP = listener.Addr().String()
	}
	name := gossip.InstanceName(in.Attempt(), in.Index())
	if in.member, err = gossip.Start(in.job.Settings, gossip.Options{Name: name, Addr: in.job.Addr, Info: info}); err != nil {
		return roster, fault.Mark(fault.Recoverable, err)
	}
	if err := in.member.Join(ctx, in.job.Gossip); err != nil {
		return roster, err
	}
	return wire.Ask[control.Roster](ctx, in.agent, control.Barrier{Fingerprints: prints})
}

// Agree is the check that [Join] makes, for fingerprints that are known only
// later. Every instance must call it, and it returns once all have.
func (in *Instance) Agree(ctx context.Context, fingerprints ...Fingerprint) error {
	if !in.Launched() {
		return nil
	}
	var o options
	for _, f := range fingerprints {
		f.apply(&o)
	}
	_, err := in.agent.Call(ctx, control.Barrier{Fingerprints: o.fingerprints})
	return err
}
