package shm

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const cacheLine = 64

// FailureSize is the most bytes that Fail keeps.
const FailureSize = 16 << 10

type header struct {
	failed   atomic.Bool // read at the end of every call, so alone on its line
	_        [cacheLine - 4]byte
	cores    [len(cores{})]atomic.Uint64
	reserved atomic.Int64
	// failureLen is set once failure is written; 0 means not yet.
	failureLen atomic.Int64
	failure    [FailureSize]byte
	segments   [1024]atomic.Int64 // offsets of chains of segments
}

type process struct {
	space atomic.Uint64 // in which pid has its meaning
	pid   atomic.Int32
	left  atomic.Bool
	inbox inbox
}

// A directory is the file's header, with tables by the world's numbering.
type directory struct {
	header        *header
	lastEndpoints []atomic.Int64 // by rank: the offset of the endpoint it used last
	processes     []process
	space         uint64
}

func directorySize(members, ranks int) int {
	return int(unsafe.Sizeof(header{})) + 8*ranks + members*int(unsafe.Sizeof(process{}))
}

func newDirectory(b []byte, members, ranks int) directory {
	tables := b[unsafe.Sizeof(header{}):]
	return directory{
		header:        at[header](b),
		lastEndpoints: unsafe.Slice(at[atomic.Int64](tables), ranks),
		processes:     unsafe.Slice(at[process](tables[8*ranks:]), members),
		space:         pidSpace(),
	}
}

// pidSpace identifies this process's pid namespace, where there are such.
func pidSpace() uint64 {
	var link unix.Stat_t
	_ = unix.Stat("/proc/self/ns/pid", &link)
	return link.Ino
}

// Enter records this process as a member. It reports false if some process has
// already entered as that member, as in a file left from an earlier world.
func (d directory) Enter(member int) bool {
	d.addCores()
	d.processes[member].space.Store(d.space)
	return d.processes[member].pid.CompareAndSwap(0, int32(os.Getpid()))
}

// Leave records that a member will make no more calls.
func (d directory) Leave(member int) {
	d.processes[member].left.Store(true)
	d.processes[member].inbox.wake()
}

// Left reports whether a member has called Leave.
func (d directory) Left(member int) bool { return d.processes[member].left.Load() }

// Dead reports whether a member's process is known to have ended without
// calling Leave.
func (d directory) Dead(member int) bool {
	p := &d.processes[member]
	pid := int(p.pid.Load())
	return pid != 0 && p.space.Load() == d.space && errors.Is(unix.Kill(pid, 0), unix.ESRCH) && !p.left.Load()
}

// Fail ends every Sync in the node, now and later. The first reason is kept.
func (d directory) Fail(reason []byte) {
	if d.header.failed.CompareAndSwap(false, true) {
		d.header.failureLen.Store(int64(copy(d.header.failure[:], reason)))
	}
}

// Failed reports whether any process has called Fail.
func (d directory) Failed() bool { return d.header.failed.Load() }

// Failure returns the reason given to Fail. It is empty for a moment after
// Failed turns true, and for good if the caller died in that moment.
func (d directory) Failure() []byte { return d.header.failure[:d.header.failureLen.Load()] }
