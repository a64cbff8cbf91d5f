// Package control defines what the launcher, agents and instances say to each
// other over the links of package wire.
//
// An agent comes up in two calls on its standard streams, which alone carry the
// command, the environment and the secret:
//
//	launcher → agent   Boot → HostInfo, then Bind → Bound
//
// The launcher then dials the agent's NATS server, once for each Link purpose,
// and runs attempts:
//
//	launcher → agent   Start, Signal, Stop, ...
//	agent → launcher   Started, Exited, Heartbeat, Stopped
//	agent → console    OpenStreams, Output, PeekInput
//
// An instance talks only to its agent. What is meant for the launcher, the agent
// passes on in a [From], stamped with the attempt, so that an instance cannot
// speak for another or outlive its attempt.
//
// Where the user starts polaunch on each node, the messages of nodes.go pass between the nodes,
// and a follower relays Boot and Bind to its agent.
//
// Agents are always the launcher's own binary. Instances may be built from another
// release, so a change to their messages needs a new [Protocol].
package control
