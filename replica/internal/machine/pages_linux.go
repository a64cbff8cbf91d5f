package machine

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/cast"
)

// preferHugePages spares a large arena most of its misses in the TLB, which a virtual machine pays for twice.
func preferHugePages(arena []float32) {
	if bytes := cast.Slice[byte](arena); len(bytes) >= 4<<20 {
		toPage := -uintptr(unsafe.Pointer(&bytes[0])) % uintptr(os.Getpagesize())
		_ = unix.Madvise(bytes[toPage:], unix.MADV_HUGEPAGE) // It is only advice.
	}
}
