package shm

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// discard frees a range's pages. If it fails they stay until the file goes.
func discard(fd, off, n int) {
	_ = unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(off), int64(n))
}

func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

const futexWait, futexWake = 0, 1

// sleep returns once word is not seen any more, or earlier.
func sleep(word *atomic.Uint32, seen uint32) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(seen), 0, 0, 0)
}

// sleepRaw is a short sleep of which Go's scheduler is not told. It would hand the
// processor to another thread, and then poll for a while, which on an oversubscribed host
// costs more than the Sync. A signal ends it, so the collector need not wait.
func sleepRaw(word *atomic.Uint32, seen uint32) {
	limit := unix.NsecToTimespec(int64(20 * time.Millisecond))
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(seen), uintptr(unsafe.Pointer(&limit)), 0, 0)
}

func wakeAll(word *atomic.Uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32)
}
