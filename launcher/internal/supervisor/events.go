package supervisor

import (
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

// An Event is something that has happened: one of the types in this file.
type Event any

// Tick comes every [control.Settings.Tick].
type Tick struct{}

// AgentsStarted is the result of [StartAgents]. Err says why a required one is missing.
type AgentsStarted struct {
	Agents []Agent
	Err    error
}

// Agent describes one host's agent.
type Agent struct {
	Host hosts.Host
	Err  error // why it did not come up; the fields below then do not count

	Hostname, Addr, NATS string
	Kernels              kernel.Set
	// Local says that it runs on the launcher's machine.
	Local bool
	Held  control.Held
}

// AgentGone says that a host's agent ended at some time, and why.
type AgentGone struct {
	Host, Why string
	At        time.Time
}

// Message is one of package control, from a host's agent. Call comes back in a [Reply].
type Message struct {
	Host       string
	Body, Call any
}

// Suspected says whether the gossip misses a host's agent.
type Suspected struct {
	Host    string
	Missing bool
}

// InstanceSeen says that an instance has joined the gossip.
type InstanceSeen struct {
	control.MemberInfo
	Addr string
}

// Interrupted asks for the job's end, because of a signal or with no signal because of Outcome.
type Interrupted struct {
	Signal  syscall.Signal
	Outcome control.Outcome
	// Final says that the user means the whole job. A node that gets SIGTERM may only be leaving.
	Final bool
}

// HostOffered is a host that the user adds, with a Call to answer, or a node that has arrived.
type HostOffered struct {
	Host hosts.Host
	Call any

	unused bool // the machine has taken it from the plan's own list, to be a spare
}

// HostWithdrawn is a host that the user removes.
type HostWithdrawn struct {
	Host string
	Call any
}

// Superseded says that a node has gone over to another leader.
type Superseded struct{}

// Answer is the result of an [Ask].
type Answer struct {
	Ask
	Reply any
	Err   error
}

// PingAnswered is the result of a [Ping].
type PingAnswered struct {
	Ping
	Answered bool
}

// HostBusy is the result of a [CheckBusy], if the agent is merely waiting for a CPU.
type HostBusy struct{ Host string }

// ShardsCopied is the result of [CopyShards].
type ShardsCopied struct{ Err error }

// FilesClosed is the result of [CloseFiles].
type FilesClosed struct{}
