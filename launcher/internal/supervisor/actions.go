package supervisor

import (
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

// An Action is something to do: one of the types in this file. None may keep the next event waiting.
type Action any

// StartAgents starts an agent on each host. The job cannot do without the first Required.
type StartAgents struct {
	Hosts    []hosts.Host
	Required int
	// Rebind says that the hosts have agents, which must listen where the job's others do.
	Rebind bool
}

// Admit says whether nodes may arrive.
type Admit struct{ On bool }

// Reject tells a node that has arrived why the job goes on without it.
type Reject struct {
	Host string
	Err  error
}

// Started says, once, that the job's instances are running.
type Started struct{}

// Retire ends a host's agent. No more events come from it, should it return.
type Retire struct{ Host string }

// Send passes a notice to a host's agent.
type Send struct {
	Host string
	Body any
}

// Ask makes a call to a host's agent, on behalf of an attempt.
type Ask struct {
	Host    string
	Attempt int
	Body    any
}

// Reply answers the Call of an event.
type Reply struct {
	Call, Body any
	Err        error
}

// Ping asks an instance, through the gossip, whether it is alive.
type Ping struct {
	Attempt, Instance int
	Addr              string
}

// CheckBusy asks this machine's kernel whether a silent agent is waiting for a CPU.
type CheckBusy struct{ Host string }

// CopyShards copies shards of a snapshot from one agent to another.
type CopyShards struct {
	Snapshot control.SnapshotID
	Copies   []ShardCopy
}

// ShardCopy names an instance's shard, and two agents by their NATS addresses.
type ShardCopy struct {
	Instance int
	From, To string

	holder *host // at To
}

// OpenFiles lets an attempt use the run's folder.
type OpenFiles struct{ Attempt int }

// CloseFiles waits out that attempt's requests, and refuses any more.
type CloseFiles struct{}

// Level says who wants to see a [Log].
type Level int

// The levels, of which the last two need -v and -vv.
const (
	Warning Level = iota
	Info
	Debug
	Trace
)

// Log is a message for the user.
type Log struct {
	Level Level
	Text  string
}

// Publish says that [Machine.Status] has changed.
type Publish struct{}

// End is the last action. Err is set instead of the outcome if an attempt could not begin.
type End struct {
	control.Outcome
	Err error
	// Leaving says that the other nodes may go on under another leader.
	Leaving bool
	// Interrupted says that the user is waiting for the end.
	Interrupted bool
}
