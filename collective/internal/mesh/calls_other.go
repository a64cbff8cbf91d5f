//go:build !linux || race

package mesh

import "golang.org/x/sys/unix"

// The ordinary calls also show the race detector that a read follows a write.

func readNow(fd uintptr, b []byte) (int, error) { return unix.Read(int(fd), b) }

type vectorWriter struct{}

func (*vectorWriter) writeNow(fd uintptr, parts [][]byte) (int, error) {
	return unix.Writev(int(fd), parts)
}
