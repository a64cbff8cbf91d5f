// Package agent starts and watches one host's instances. Local and remote agents
// are the same code, in a process of their own.
//
// Two processes guard each other, so that killing either leaves nothing behind:
//
//	keeper ── agent ── instances ── whatever they start
//
// Both adopt orphans. The agent ends everything beneath it when its standard
// input ends, which it does when the launcher, ssh or the keeper dies, or when
// the launcher has been out of reach for the hang timeout. The keeper does
// nothing but end whatever an agent leaves.
//
// The agent decides nothing. It reports what it sees, serves NATS, PyTorch's store, PMI-1 and
// PMIx, passes on its instances' calls and output, and holds what must outlast an attempt:
// snapshots, shared bytes and the process that --preload forks from.
package agent
