package control

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

const (
	// Protocol is the version of the messages in this file.
	Protocol = 1
	// AgentVariable is the environment variable that holds the address of an instance's wire.Listener.
	AgentVariable = "POLAUNCH_AGENT"
)

// Hello is the call with which an instance joins. The reply is a [Welcome] with
// two files: the host's shared memory and the instance's counters.
type Hello struct {
	Protocol int
	PID      int
}

// Welcome gives an instance its place in the job.
type Welcome struct {
	Settings
	Place                            plan.Instance
	Attempt                          int
	Instances, LocalInstances, Hosts int
	Replicas, IPUsPerReplica         int
	Kernels                          kernel.Set
	// Terminal says whether the user's standard output and error are terminals.
	Terminal [2]bool
	// Addr is where the instance may listen, and Gossip where the launcher does.
	Addr, Gossip string
}

// Fingerprint is something that all instances must agree on.
type Fingerprint struct {
	Name, Value, Source string
}

// Digest is equal for instances whose fingerprints have equal names and values.
func Digest(prints []Fingerprint) string {
	hash := sha256.New()
	for _, p := range prints {
		fmt.Fprintf(hash, "%q%q", p.Name, p.Value)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// Barrier is a call that the launcher answers once every instance has made it. The
// reply to the first is the [Roster].
type Barrier struct {
	Fingerprints []Fingerprint
}

// MemberInfo is an instance's metadata in the gossip.
type MemberInfo struct {
	Attempt, Instance int
	Replicas          int
	// TCP is where the instance takes direct connections, if it does.
	TCP string
	// Digest sums up its fingerprints.
	Digest string
}

// Roster lists an attempt's instances.
type Roster struct {
	Members []Member
	// Elsewhere says that Members went to another instance of the host, whose agent passes them on.
	Elsewhere bool
}

// Member is how an instance is reached.
type Member struct {
	Host      string
	Replicas  int
	NATS, TCP string
}

// Failure is the call with which an instance says why it is about to exit.
type Failure struct {
	Kind    fault.Kind
	Message string
}

// FailureOf describes an error.
func FailureOf(err error) Failure { return Failure{fault.KindOf(err), err.Error()} }

// Probe asks an instance for its [Activity].
type Probe struct {
	Stacks bool
}

// Activity is what an instance is doing.
type Activity struct {
	Ranks  []Rank
	Stacks string
	// The agent adds these. Line is where the main thread of a Python program is.
	Line      string
	Suspended bool
}

// Rank is what one replica is doing in collectives, or last did.
type Rank struct {
	Rank    int
	Calls   int64
	Op      string
	Active  bool
	Elapsed time.Duration
	Waiting []int
	Busy    time.Duration
	// SharesCore says that it takes turns with other ranks of its host.
	SharesCore bool
}

// Abort tells an instance that its attempt has failed.
type Abort struct{}

// Share asks for a host's shared bytes. The reply is a Share with a file. If that
// has Fill set, the asker must write the file and then send [Filled].
type Share struct {
	Key  string
	Fill bool
}

// Filled ends the writing of shared bytes, in failure if that has a message.
type Filled struct {
	Key     string
	Failure Failure
}

// Save is a call that hands over a file with the instance's shard of a snapshot.
// The reply comes when the snapshot is complete, and is a Save whose Step is the
// next at which one is due.
type Save struct {
	Step int64
	// Cost is how long the shard took to write and, once the agent passes the call
	// on, to copy. Pace is the time that a step has taken since the last snapshot.
	Cost, Pace time.Duration
	// The agent adds the backup host that holds the shard too, or why the copy failed.
	CopiedTo  BackupHost
	CopyError string
}

// Load asks for the instance's shard of the newest complete snapshot. The reply
// is a Load with a file, or with none if there is no snapshot.
type Load struct {
	Step int64
}
