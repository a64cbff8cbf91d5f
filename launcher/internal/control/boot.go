package control

import (
	"net/netip"
	"time"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/secret"
)

// AgentCommand is the first argument that makes the launcher's binary an agent.
const AgentCommand = "_agent"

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
	NATSURL              string
	NATSCredentials      []byte
	Encrypt              bool

	Offline   bool
	CachePath string

	MaxRestarts                           int
	Grace, HangTimeout, CollectiveTimeout time.Duration

	// Terminal says whether the user's standard output and error are terminals.
	Terminal [2]bool
}

// Tick is how often agents and instances are heard from. Silence is counted in
// ticks that the listener itself was awake for, never by the clock, so a listener
// that was stopped or starved accuses nobody.
func (s Settings) Tick() time.Duration {
	return min(max(s.HangTimeout/10, 10*time.Millisecond), 500*time.Millisecond)
}

// Program is what an agent runs.
type Program struct {
	Command []string
	Builtin bool
	Dir     string
	// Env is the launcher's environment, or nil for an agent that has inherited it.
	Env []string
	// Extra holds the user's settings for all instances, and InstanceExtra by index.
	Extra         []string
	InstanceExtra map[int][]string
	NUMA          bool
}

// Boot is the first call to an agent. The reply is a [Greeting], or what is
// missing for the program to start.
type Boot struct {
	Settings
	Program
}

// Greeting describes an agent's host.
type Greeting struct {
	// Machine is the same for processes that share a loopback interface.
	Machine string
	PID     int
	// Via is the address at which the connection that started the agent ended, if known.
	Via        netip.Addr
	Interfaces []Interface
	Kernels    kernel.Set
	// Warning is for the user, if the host cannot keep a promise.
	Warning string
}

// Interface is one address of a network interface that is up.
type Interface struct {
	Name   string
	Prefix netip.Prefix
}

// Bind tells an agent where to listen. The reply is a [Bound].
type Bind struct {
	Addr netip.Addr
}

// Bound gives an agent's listeners.
type Bound struct {
	NATS, Gossip string
}

// Arrival is how a node that the user started introduces itself to node 0.
type Arrival struct {
	Release, ID      string
	Nodes, Instances int
	Rank             int // negative for any
}

// Verdict tells such a node how the job ended.
type Verdict struct {
	Code   int
	Report string
}
