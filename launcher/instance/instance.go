package instance

import (
	"slices"
	"sync/atomic"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Instance is one process of a job. Its methods are safe for concurrent use,
// except where they say otherwise.
type Instance struct {
	job      control.Welcome
	world    atomic.Pointer[collective.World]
	counters *control.Counters

	// With a launcher:
	agent   *wire.Peer
	member  *gossip.Member
	abort   func(error)
	cadence cadence

	// With none:
	files *folder.Service
}

// Launched reports whether a launcher started this process.
func (in *Instance) Launched() bool { return in.agent != nil }

// Job returns the job's id, as polaunch status shows it. It is empty with no launcher.
func (in *Instance) Job() string { return in.job.Job }

// Attempt counts from 0, so it is also the number of restarts so far.
func (in *Instance) Attempt() int { return in.job.Attempt }

// Index returns this instance's index in the job.
func (in *Instance) Index() int { return in.job.Place.Index }

// Count returns the number of instances in the job.
func (in *Instance) Count() int { return in.job.Instances }

// LocalIndex returns this instance's index among those of its host.
func (in *Instance) LocalIndex() int { return in.job.Place.LocalIndex }

// Host returns the name of this instance's host, as in the host list.
func (in *Instance) Host() string { return in.job.Place.Host }

// Hosts returns the number of hosts that run an instance.
func (in *Instance) Hosts() int { return in.job.Hosts }

// Replicas returns the number of replicas in the job.
func (in *Instance) Replicas() int { return in.job.Replicas }

// LocalReplicas returns the number of replicas that this instance owns.
func (in *Instance) LocalReplicas() int { return in.job.Place.Replicas }

// ReplicaOffset returns the index in the job of this instance's first replica.
func (in *Instance) ReplicaOffset() int { return in.job.Place.FirstReplica }

// IPUsPerReplica returns the number of IPUs that one replica spans.
func (in *Instance) IPUsPerReplica() int { return in.job.IPUsPerReplica }

// Payload returns the bytes that the launcher gave to every instance.
func (in *Instance) Payload() []byte { return in.job.Payload }

// Kernels names the kernel set that all hosts have agreed on: avx512, avx2 or go.
func (in *Instance) Kernels() string { return in.job.Kernels.String() }

// Transport returns the job's transport.
func (in *Instance) Transport() collective.Transport { return collective.Transport(in.job.Transport) }

// Offline reports whether the user asked that no device be attached.
func (in *Instance) Offline() bool { return in.job.Offline }

// CachePath returns the folder of the executable cache, if the user named one.
func (in *Instance) CachePath() string { return in.job.CachePath }

// Terminal reports whether standard error ends at the user's terminal, and how
// wide that is now. With no launcher it looks at standard error itself.
func (in *Instance) Terminal() (columns int, ok bool) {
	return int(in.counters.Columns.Load()), in.job.Terminal[1]
}

// World returns this instance's membership of the job's collectives.
// [Instance.Close] closes it.
func (in *Instance) World() *collective.World { return in.world.Load() }

// Group returns the group of all replicas, as seen by one of this instance's.
// Each of them needs a goroutine of its own: see [collective.World.Each].
func (in *Instance) Group(localReplica int) *collective.Group { return in.World().Group(localReplica) }

// On calls f if this instance is among the given ones. It does not wait for any other.
func (in *Instance) On(instances []int, f func() error) error {
	if slices.Contains(instances, in.Index()) {
		return f()
	}
	return nil
}

// Progress records the steps that are done, and the samples that this instance
// has processed. It shows in polaunch status, and a step beyond those of earlier
// attempts renews the job's restarts. It costs two stores to memory.
func (in *Instance) Progress(step, samples int64) {
	in.counters.Samples.Store(samples)
	in.counters.Step.Store(step)
}

// Close leaves the job.
func (in *Instance) Close() error {
	var err error
	if world := in.World(); world != nil {
		err = world.Close()
	}
	if in.member != nil {
		in.member.Close()
	}
	if in.Launched() {
		in.agent.Close()
	} else {
		in.files.Close()
	}
	return err
}
