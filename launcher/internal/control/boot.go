package control

import (
	"net/netip"
	"time"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/secret"
)

const (
	// AgentCommand is the first argument that makes the launcher's binary an agent.
	AgentCommand = "_agent"
	// EncryptVariable tells an agent that its standard streams carry TLS.
	EncryptVariable = "POLAUNCH_AGENT_TLS"
)

const (
	// ReachTimeout bounds connecting to a host that is known to be up.
	ReachTimeout = 12 * time.Second
	// AnswerTimeout bounds a step of the start that only an overloaded machine makes slow.
	AnswerTimeout = 2 * time.Minute
)

// PortAdvice ends the message about a blocked connection.
const PortAdvice = "let TCP and UDP through any firewall between the job's hosts, or name another network with --host-subnet"

// Settings hold for the whole job.
type Settings struct {
	Job     string
	Secret  secret.Secret
	Payload []byte

	Transport, Algorithm string
	// Encrypt is for the job's own listeners. It is known from [Bind] on.
	Encrypt bool

	// NATSURL names the user's own cluster. The rest are for that, with the files' contents.
	NATSURL                                    string
	NATSEncrypt                                bool
	NATSCredentials, NATSCA, NATSCert, NATSKey []byte

	Offline   bool
	CachePath string

	// Rejoin says that the job has nodes, and that each may go and come again.
	Rejoin                                bool
	MaxRestarts                           int
	Grace, HangTimeout, CollectiveTimeout time.Duration
}

// Tick is how often agents and instances are heard from. Silence is counted in
// ticks that the listener itself was awake for, never by the clock, so a listener
// that was stopped or starved accuses nobody.
func (s Settings) Tick() time.Duration {
	return min(max(s.HangTimeout/10, 10*time.Millisecond), 500*time.Millisecond)
}

// Program is what an agent runs.
type Program struct {
	// Commands has several if the job is made of several programs, and none for the doctor.
	Commands []Command
	Builtin  bool
	Dir      string
	// Synced is the folder of which the agent has been given a copy to run in, if any.
	Synced string
	// Env is the launcher's environment, or nil for an agent that has inherited it.
	Env []string
	// Extra holds the user's settings for all instances, and InstanceExtra by index.
	Extra         []string
	InstanceExtra map[int][]string
	// Binding is empty for none, or one of those of package numa.
	Binding               string
	ReportBindings, NoMPI bool
	// NameNetwork says that the user has chosen the network, so NCCL is told of it too.
	NameNetwork bool
	// Preload lists the modules of the process from which Python instances are forked.
	Preload []string
	// NeedsPackage names a flag that would do nothing without the Python package, if one was given.
	NeedsPackage string
}

// Command is what some consecutive instances run. The last of a job takes all that remain.
type Command struct {
	Args, Env []string
	Instances int
}

// CommandOf returns the place in Commands of an instance's command.
func (p Program) CommandOf(instance int) (i int) {
	for ; i < len(p.Commands)-1 && instance >= p.Commands[i].Instances; i++ {
		instance -= p.Commands[i].Instances
	}
	return i
}

// Boot is the first call to an agent. The reply is a [HostInfo], or what is
// missing for the program to start.
type Boot struct {
	Settings
	Program
	// ListFiles asks for [HostInfo.Files].
	ListFiles bool
	Origin
}

// Origin is what a leader that is started again needs, besides [Settings], to go on with a job.
type Origin struct {
	// CommandDigest sums up the leader's command line.
	CommandDigest                       string
	Instances, Replicas, IPUsPerReplica int
}

// ListFiles is a call for the program's files as they are now. The reply is a ListFiles too.
type ListFiles struct {
	Files []File
}

// HostInfo describes an agent's host.
type HostInfo struct {
	// Machine is the same for processes that share a loopback interface.
	Machine  string
	Hostname string
	PID      int
	// Via is the address at which the connection that started the agent ended, if known.
	Via        netip.Addr
	Interfaces []Interface
	Kernels    kernel.Set
	Files      []File
	// Warning is for the user, if the host cannot keep a promise.
	Warning string
}

// File is a program, or a word of its arguments that may name a file.
type File struct {
	Name string
	// Digest sums up the content. It is empty if the host has no such file.
	Digest string
	// Code says that the file decides what the job does, unlike its data.
	Code bool
}

// Interface is one address of a network interface that is up.
type Interface struct {
	Name   string
	Prefix netip.Prefix
}

// Bind tells an agent where to listen. The reply is a [Bound].
type Bind struct {
	Addr    netip.Addr
	Encrypt bool
}

// Bound gives an agent's listeners.
type Bound struct {
	NATS, Gossip string
	Warning      string
	Held
}

// Held is what an agent has from earlier attempts.
type Held struct {
	// Attempts is the number of the next attempt.
	Attempts int
	// Snapshot is the newest that it knows to be complete, and Kept the number of its shards.
	Snapshot SnapshotID
	Kept     int
	// Shards are those that it holds whole, of any snapshot.
	Shards []Shard
}

// LeaderLost tells a node that its agent has lost the leader, and waits for another.
type LeaderLost struct{}
