//go:build !race

package mesh

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls on a non-blocking socket do not tell Go's scheduler. It would take a
// long copy for a wait, and wake another thread to replace this one.

func readNow(fd uintptr, b []byte) (int, error) {
	return callNow(unix.SYS_READ, fd, unsafe.Pointer(unsafe.SliceData(b)), len(b))
}

// A vectorWriter writes several parts at once.
type vectorWriter struct{ vectors []unix.Iovec }

func (g *vectorWriter) writeNow(fd uintptr, parts [][]byte) (int, error) {
	g.vectors = g.vectors[:0]
	for _, part := range parts {
		v := unix.Iovec{Base: unsafe.SliceData(part)}
		v.SetLen(len(part))
		g.vectors = append(g.vectors, v)
	}
	defer clear(g.vectors)
	return callNow(unix.SYS_WRITEV, fd, unsafe.Pointer(&g.vectors[0]), len(parts))
}

func callNow(call, fd uintptr, list unsafe.Pointer, length int) (int, error) {
	n, _, errno := unix.RawSyscall(call, fd, uintptr(list), uintptr(length))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
