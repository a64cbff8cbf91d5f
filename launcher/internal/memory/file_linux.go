package memory

import (
	"os"

	"golang.org/x/sys/unix"
)

// NewFile returns an empty file in memory. The name shows only in /proc.
func NewFile(name string) (*os.File, error) {
	name = "polaunch-" + name
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}
