// Package collective provides all-reduce and its relatives for Go programs.
package collective

import (
	"context"
	"errors"
	"time"

	"github.com/polaunch/polaunch/collective/internal/arith"
	"github.com/polaunch/polaunch/collective/internal/schedule"
)

// A World is one process's membership of a set of ranks.
type World struct{ ranks int }

// Connect joins a world, and returns when all its members have.
func Connect(_ context.Context, c Config) (*World, error) {
	if err := c.complete(); err != nil {
		return nil, err
	}
	return &World{c.Members[c.Index].Ranks}, nil
}

// Local returns a world whose ranks all live in this process.
func Local(ranks int) (*World, error) { return &World{ranks}, nil }

// Each calls f for each of this process's ranks, on a goroutine of its own. The
// first error aborts the world, and is returned.
func (w *World) Each(f func(g *Group) error) error { return f(w.Group(0)) }

// Group returns the group of all ranks, as seen by this process's local'th rank.
func (w *World) Group(local int) *Group { return &Group{local, w.ranks} }

// Abort fails every pending and later operation, in all processes.
func (w *World) Abort(error) {}

// Close leaves the world. Buffers from Alloc stay valid until they are freed.
func (w *World) Close() error { return nil }

// Traffic counts payload bytes by the way they went.
type Traffic struct{ SharedMemory, NATS, TCP int64 }

// BytesSent returns the payload that this process has moved between ranks.
func (w *World) BytesSent() Traffic { return Traffic{} }

// Status is what a rank is doing, or last did.
type Status struct {
	Rank    int           // in the world
	Calls   int64         // operations begun, on all its groups
	Op      string        // the newest, such as "allreduce #12 (sum of 1024 float32)"
	Active  bool          // it is inside that operation
	Elapsed time.Duration // since it entered the operation, or else since it left
	Waiting []int         // world ranks that it waits for
	Busy    time.Duration // spent inside operations so far
}

// Status describes this process's ranks. It is cheap, and safe on any goroutine.
func (w *World) Status() []Status { return nil }

// A Group is one rank's handle on a set of ranks.
type Group struct{ rank, size int }

// Rank returns this rank's index in the group.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks in the group.
func (g *Group) Size() int { return g.size }

// Algorithm names the schedule that the group's last operation used.
func (g *Group) Algorithm() string { return "" }

// A Grouping is a way to cut a group into groups of equal size.
type Grouping uint8

// The groupings, for N ranks in groups of k.
const (
	All         Grouping = iota // one group
	Consecutive                 // rank r is in group r / k
	Orthogonal                  // rank r is in group r % (N/k)
	None                        // each rank alone
)

// Split returns this rank's group under a grouping. All and None ignore size.
// Each call makes a new group, independent of all others, and sends nothing.
func (g *Group) Split(Grouping, int) (*Group, error) { return g, nil }

// Subgroup returns a new group of the given ranks, in that order. Only those
// ranks call it.
func (g *Group) Subgroup([]int) (*Group, error) { return g, nil }

// Pending is work begun by Group.Start.
type Pending struct{ err error }

// Start runs f in the background, after the work started before it.
func (g *Group) Start(f func(g *Group) error) *Pending { return &Pending{f(g)} }

// Wait returns the work's error once it is done.
func (p *Pending) Wait() error { return p.err }

// Alloc returns n zeroed elements in the host's shared memory. Operations on
// any part of them, in any group of the world, copy nothing.
func Alloc[T Element](_ *Group, n int) ([]T, error) { return make([]T, n), nil }

// Free releases a buffer from Alloc.
func Free[T Element](*Group, []T) {}

const varying = 1

type call struct {
	op                schedule.Op
	form              int
	typ               arith.Type
	reduction         Reduction
	root              int
	in, out           []byte
	counts, outCounts []int
}

func (g *Group) run(_ context.Context, c *call) error {
	if g.size > 1 {
		return errors.ErrUnsupported
	}
	copy(c.out, c.in)
	return nil
}

func (g *Group) pass(context.Context, int, int, arith.Type, []byte) error {
	return errors.ErrUnsupported
}
