package shm

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/memfile"
)

// firstMapping is address space, not memory.
const firstMapping = 64 << 20

// An Arena is one process's view of the shared file.
type Arena struct {
	fd         int
	headerSize int
	directory
	stopped atomic.Bool

	// mappings each cover the file from its start, and each is at least twice as
	// long as the last. Old ones stay, so no slice is ever moved.
	mappings atomic.Pointer[[][]byte]

	mu       sync.Mutex
	buffers  map[int]buffer // by offset, those that this process holds
	segments map[uint64]*segment
	closed   bool
}

// Open maps a node's file, or a new one if file is nil. The file stays the
// caller's. All processes give the same numbers of members and ranks.
func Open(file *os.File, members, ranks int) (*Arena, error) {
	if file == nil {
		var err error
		if file, err = memfile.New("collective"); err != nil {
			return nil, fmt.Errorf("create shared memory: %w", err)
		}
		defer file.Close()
	}
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open shared memory: %w", err)
	}
	a := &Arena{fd: fd, buffers: map[int]buffer{}, segments: map[uint64]*segment{}}
	a.mappings.Store(new([][]byte))
	a.headerSize = pages(directorySize(members, ranks) + 1) // the last byte is extend's
	header, err := a.extend(0, a.headerSize)
	if err != nil {
		a.Close()
		return nil, err
	}
	a.directory = newDirectory(header, members, ranks)
	return a, nil
}

func pages(n int) int { return (n + os.Getpagesize() - 1) &^ (os.Getpagesize() - 1) }

func at[T any](b []byte) *T { return (*T)(unsafe.Pointer(&b[0])) }

// extend makes the file include a range, by writing a zero to the range's last
// byte. Unlike truncating, that cannot undo another process's growth.
func (a *Arena) extend(off, n int) ([]byte, error) {
	b, err := a.Bytes(off, n)
	if err != nil {
		return nil, err
	}
	if _, err := unix.Pwrite(a.fd, []byte{0}, int64(off+n-1)); err != nil {
		return nil, fmt.Errorf("grow shared memory to %d bytes: %w", off+n, err)
	}
	return b, nil
}

// reserve takes n bytes that were never used before.
func (a *Arena) reserve(n int) (off int, b []byte, err error) {
	n = pages(n)
	off = a.headerSize + int(a.header.reserved.Add(int64(n))) - n
	b, err = a.extend(off, n)
	return off, b, err
}

// Bytes returns n bytes of the file from off.
func (a *Arena) Bytes(off, n int) ([]byte, error) {
	for {
		known := a.mappings.Load()
		length := 0
		if all := *known; len(all) > 0 {
			if length = len(all[len(all)-1]); off+n <= length {
				return all[len(all)-1][off : off+n : off+n], nil
			}
		}
		length = max(firstMapping, 2*length, pages(off+n))
		b, err := unix.Mmap(a.fd, 0, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return nil, fmt.Errorf("map %d bytes of shared memory: %w", length, err)
		}
		grown := append(append([][]byte{}, *known...), b)
		if !a.mappings.CompareAndSwap(known, &grown) {
			_ = unix.Munmap(b) // another goroutine was first
		}
	}
}

// Offset returns where b lies in the file, or -1 if it is other memory.
func (a *Arena) Offset(b []byte) int {
	if len(b) == 0 {
		return 0
	}
	for _, m := range *a.mappings.Load() {
		if off := uintptr(unsafe.Pointer(&b[0])) - uintptr(unsafe.Pointer(&m[0])); off < uintptr(len(m)) {
			return int(off)
		}
	}
	return -1
}

// Same reports whether two slices start at one byte of the file, perhaps in different mappings.
func (a *Arena) Same(x, y []byte) bool {
	off := a.Offset(x)
	return off >= 0 && off == a.Offset(y)
}

// Close ends the use of everything but buffers. The file is unmapped when the
// last of those is freed.
func (a *Arena) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	a.unmapIfDone()
}

func (a *Arena) unmapIfDone() {
	if !a.closed || len(a.buffers) > 0 {
		return
	}
	for _, m := range *a.mappings.Swap(new([][]byte)) {
		_ = unix.Munmap(m) // fails only for what was never mapped
	}
	_ = unix.Close(a.fd)
}
