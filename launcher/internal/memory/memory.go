// Package memory maps the files, from package memfile, that an agent and its
// instances share by descriptor.
package memory

import (
	"os"

	"golang.org/x/sys/unix"
)

// Map maps all of a file for reading. An empty file gives an empty slice.
func Map(f *os.File) ([]byte, error) {
	info, err := f.Stat()
	if err != nil || info.Size() == 0 {
		return nil, err
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	return data, os.NewSyscallError("mmap", err)
}
