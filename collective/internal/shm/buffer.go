package shm

import (
	"os"
	"sync/atomic"
)

// A buffer is this process's hold on a range of the file.
type buffer struct {
	start, size int // in whole pages
	holds       int // by this process's ranks
	// freed counts the ranks of all processes that have let go of a common buffer.
	// It lies in the buffer's last page, and is nil for a buffer of one rank's.
	freed   *atomic.Int32
	holders int32
}

// Alloc returns a buffer of n > 0 zeros for a rank.
//
// Each rank's buffers start on another cache line of a page. A reduction walks all
// in step, and in one cache set 16 of them take half as long again to read.
func (a *Arena) Alloc(n, rank int) ([]byte, error) {
	const stagger, cacheWay = 5 * 64, 4096
	skip := rank * stagger % cacheWay
	off, b, err := a.reserve(skip + n)
	if err != nil {
		return nil, err
	}
	a.hold(off+skip, buffer{start: off, size: len(b)})
	return b[skip:][:n:n], nil
}

func commonSize(n int) int { return pages(n) + os.Getpagesize() }

// ReserveCommon returns the offset of n > 0 zeros for several ranks to [Arena.Hold].
func (a *Arena) ReserveCommon(n int) (off int, err error) {
	off, _, err = a.reserve(commonSize(n))
	return off, err
}

// Hold returns a common buffer to one of its holders. Its memory lasts until all have freed it.
func (a *Arena) Hold(off, n, holders int) ([]byte, error) {
	b, err := a.Bytes(off, commonSize(n))
	if err != nil {
		return nil, err
	}
	a.hold(off, buffer{start: off, size: len(b), freed: at[atomic.Int32](b[pages(n):]), holders: int32(holders)})
	return b[:n:n], nil
}

func (a *Arena) hold(off int, b buffer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	b.holds = a.buffers[off].holds + 1
	a.buffers[off] = b
}

// Free lets go of a buffer, whose last holder gives its memory back to the
// system. It ignores any other slice.
func (a *Arena) Free(slice []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	off := a.Offset(slice)
	b, live := a.buffers[off]
	if !live {
		return
	}
	if b.freed == nil || b.freed.Add(1) == b.holders {
		discard(a.fd, b.start, b.size)
	}
	if b.holds--; b.holds > 0 {
		a.buffers[off] = b
		return
	}
	delete(a.buffers, off)
	a.unmapIfDone()
}
