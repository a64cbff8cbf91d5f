// Package remote starts an agent on a host: as a child process, through ssh or through srun.
// Each way gives a [Conn] to the agent's standard streams, and from there on all are alike.
// Package rendezvous has a fourth, for a node where the user has started polaunch.
//
// The end of a Conn is what ends its agent, so a launcher that is killed takes
// its agents with it without doing anything.
package remote
