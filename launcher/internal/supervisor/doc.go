// Package supervisor runs a job's attempts, one after another, until one succeeds
// or the restart policy says no.
//
// All state belongs to one goroutine. Links, gossip and background work post
// closures to its mailbox, and it runs them inside until, which is the only place
// where it waits. So the life of a job reads top to bottom in [Run], while signals,
// pulses and losses are handled at every point of it. The loop never blocks on a
// host, and what it decides, it asks of package verdict.
//
// Output and file requests bypass the loop, so a slow disk or a paused pager
// does not keep an attempt from being stopped.
package supervisor
