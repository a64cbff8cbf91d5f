package agent

import (
	"syscall"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// freePort tries all addresses, as PyTorch's store will. It binds without
// listening, so nobody can connect meanwhile.
func freePort(port int) (control.FreePort, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return control.FreePort{}, err
	}
	defer syscall.Close(fd)
	if port != 0 { // the last attempt's closed connections are no obstacle
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	}
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Port: port}); err != nil {
		return control.FreePort{}, fault.Inputf("port %d (--master-port) cannot be used: %w; leave the flag out to get a free port", port, err)
	}
	bound, err := syscall.Getsockname(fd)
	if err != nil {
		return control.FreePort{}, err
	}
	return control.FreePort{Port: bound.(*syscall.SockaddrInet4).Port}, nil
}
