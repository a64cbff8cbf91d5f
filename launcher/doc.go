// Package launcher runs a program as a job of many instances, on one host or many.
//
// [Run] places the instances, starts an agent on each host, and supervises one
// attempt after another. It knows nothing of training: the trainer is a program
// that it launches like any other.
//
//	launcher ── agent (host 0) ── instances 0, 1
//	   └─ ssh ─ agent (host 1) ── instances 2, 3
//
// Agents are the caller's own binary, so its main function must hand over to
// [Agent] when its first argument is [AgentCommand].
//
// The work is done in internal packages:
//
//	hosts, plan, environ, numa   who runs where, and with what environment
//	reach, address, fleet        getting an agent onto each host, and connecting to it
//	agent, proc, memory          one host's processes, snapshots and shared memory
//	wire, control, gossip        links, their messages, and membership
//	supervisor, verdict          the event loop, and its decisions as pure functions
//	console, folder, status      output, the run's folder, and what other terminals see
//	doctor                       the checks of [Doctor]
package launcher
