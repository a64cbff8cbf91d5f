package memory

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Gauge is a few counters that an instance shares with its agent. Updating them
// costs no message, and they can still be read after SIGKILL.
type Gauge struct {
	Step, Samples atomic.Int64 // written by the instance
	Columns       atomic.Int64 // the width of the user's terminal, written by the agent
}

const gaugeSize = unsafe.Sizeof(Gauge{})

// MapGauge maps the gauge that lies in f, growing an empty f to hold one.
func MapGauge(f *os.File) (*Gauge, error) {
	if err := f.Truncate(int64(gaugeSize)); err != nil {
		return nil, err
	}
	page, err := unix.MmapPtr(int(f.Fd()), 0, nil, gaugeSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return (*Gauge)(page), nil
}

// Unmap releases a gauge from [MapGauge], which must not be used again.
func (g *Gauge) Unmap() { _ = unix.MunmapPtr(unsafe.Pointer(g), gaugeSize) }
