package control

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Counters are what an instance shares with its agent. Updating them
// costs no message, and they can still be read after SIGKILL.
type Counters struct {
	Step, Samples atomic.Int64 // written by the instance
	Columns       atomic.Int64 // the width of the user's terminal, written by the agent
}

const countersSize = unsafe.Sizeof(Counters{})

// MapCounters maps the counters that lie in f, growing an empty f to hold them.
func MapCounters(f *os.File) (*Counters, error) {
	if err := f.Truncate(int64(countersSize)); err != nil {
		return nil, err
	}
	page, err := unix.MmapPtr(int(f.Fd()), 0, nil, countersSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return (*Counters)(page), nil
}

// Unmap releases counters from [MapCounters], which must not be used again.
func (c *Counters) Unmap() { _ = unix.MunmapPtr(unsafe.Pointer(c), countersSize) }
