package control

// These messages pass between the nodes of a job that the user starts on each.

// Arrival is how a node that the user started introduces itself to node 0.
type Arrival struct {
	Release, ID                string
	MinNodes, Nodes, Instances int
	Rank                       int // negative for any
	// Process tells this polaunch from any other. Leads says that it takes itself for node 0.
	Process string
	Leads   bool
	// Previous is the job that the node was running, if it was.
	Previous *Boot
}

// Admitted is the reply to an [Arrival], with the leader's Process.
type Admitted struct {
	Process string
}

// EndAgent is a call that asks such a node to end its agent. The node makes the same call
// when its agent has ended. Agents are counted by the [Boot] calls that start them.
type EndAgent struct {
	Number int
	Why    string
}

// AskStatus is a node's call for the job's status. The reply is package jobs' Job.
type AskStatus struct{}

// Outcome tells such a node how the job ended.
type Outcome struct {
	Code   int
	Report string
}

// Leaving tells a node that its leader ends, but the job need not.
type Leaving struct{}

// Superseded tells a leader that a node has gone over to another.
type Superseded struct{}
