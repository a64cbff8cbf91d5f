// Package reach starts an agent on a host. There are four ways: as a child
// process, through ssh, through srun, and on a node where the user has started
// polaunch. Each gives a [Conn] to the agent's standard streams, and from there
// on all are alike.
//
// The end of a Conn is what ends its agent, so a launcher that is killed takes
// its agents with it without doing anything.
package reach
