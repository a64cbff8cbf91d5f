package memfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// New returns an empty file in memory, which the size of /dev/shm does not
// limit. The name shows only in /proc.
func New(name string) (*os.File, error) {
	name = "polaunch-" + name
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}
