package control

import (
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

// The purposes of links to an agent. Each has its own connection, so that a Stop
// never queues behind output or a checkpoint.
const (
	LinkControl   = "control"
	LinkOutput    = "output"
	LinkFiles     = "files"
	LinkSnapshots = "snapshots" // dialed by other agents
)

// Attach is the first call on each of the launcher's links. On the control link,
// the agent replies once it has joined the gossip.
type Attach struct {
	Gossip string
}

// OpenStore asks the agent of instance 0 for the port of PyTorch's store in the next attempt.
// The reply is an OpenStore too.
type OpenStore struct {
	Port      int // 0 for any
	Instances int
	// Public says that the instances may look for the store at any address of the host.
	Public bool
	// Served says in the reply that the agent serves the store. If not, the port is merely free.
	Served bool
}

// Start begins an attempt.
type Start struct {
	Attempt    int
	Plan       plan.Plan
	Host       int      // the agent's, in Plan.Hosts
	Hostnames  []string // what those call themselves
	Kernels    kernel.Set
	MasterAddr string
	Store      OpenStore
	// Snapshot is the newest complete one, unless Sources is empty. For each
	// instance, Sources holds the NATS address of an agent that has its shard.
	Snapshot   SnapshotID
	Sources    []string
	BackupHost BackupHost
}

// BackupHost names the agent that takes copies of new shards. During an attempt, it
// says that the one before is lost.
type BackupHost struct {
	NATS string // empty for none
}

// Stop ends an attempt. The agent answers with [Stopped], once every process is
// gone and all their output has been delivered.
type Stop struct {
	// Signal asks the instances to end: SIGTERM, unless another came to the launcher.
	Signal syscall.Signal
	// Grace is the time from that to SIGKILL.
	Grace time.Duration
	// Abort says that the attempt has failed, so joined instances must stop waiting
	// for each other. They get JoinedGrace instead of Grace.
	Abort       bool
	JoinedGrace time.Duration
}

// Signal is, from the launcher, a call to pass a signal on to all instances. From
// an agent, it tells of one that asks the whole job to end.
type Signal struct {
	Signal syscall.Signal
}

// From is something that concerns one instance: a call of its own, or the
// agent's [Started] or [Exited].
type From struct {
	Attempt, Instance int
	Body              any
}

// To is a call that the agent passes to one instance.
type To struct {
	Instance int
	Body     any
}

// Started says that an instance's process exists.
type Started struct {
	PID int
}

// Exited says that an instance's process has ended, or could not start.
type Exited struct {
	Code   int
	Signal syscall.Signal // if one ended it
	// Asked says that the agent had told it to end.
	Asked bool
	Step  int64
	// Age is how long ago it failed, which may be well before its process ended.
	Age time.Duration
	MPI MPIState
	Stderr
}

// Stderr is what the end of an instance's standard error says of its failure.
type Stderr struct {
	Lines []string
	// Exception is the first line of the exception that ended the program, if one is known.
	Exception string
	// Echo says that the error is about another rank's going.
	Echo bool
}

// Stopped says that nothing of an attempt is left on a host.
type Stopped struct {
	Attempt int
	// Stuck lists the exceptions: instances that SIGKILL has not ended.
	Stuck []int
}

// Heartbeat is the call with which an agent shows, every tick, that it is alive.
type Heartbeat struct {
	Attempt   int
	Instances []InstanceProgress
	// Gone says that no process of the attempt is left, though its output may be.
	Gone bool
}

// InstanceProgress is what an agent sees of a running instance.
type InstanceProgress struct {
	Instance      int
	Step, Samples int64
	Joined        bool
	// Suspended says that a signal has stopped it.
	Suspended bool
	// Silent is how long a joined instance has neither answered nor been ready to
	// run, or how long any other has been suspended.
	Silent time.Duration
	Ranks  []Rank
}

// SnapshotID names a snapshot. A step may be reached in several attempts.
type SnapshotID struct {
	Attempt int
	Step    int64
}

// Shard names one instance's part of a snapshot.
type Shard struct {
	SnapshotID
	Instance int
}

// Keep tells an agent that a snapshot is complete, so older ones can go.
type Keep struct {
	Snapshot SnapshotID
	Shards   int
}

// Put is a call that copies a piece of a shard to another agent.
type Put struct {
	Shard  Shard
	Size   int64 // of the whole shard
	Offset int64
	Data   []byte
}

// Get asks another agent for a piece of a shard. The reply is a [Put].
type Get struct {
	Shard  Shard
	Offset int64
}
