package agent

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/program"
	"github.com/polaunch/polaunch/launcher/internal/store"
)

// openStore gives each attempt an empty store, so that none finds the last one's keys.
func (a *agent) openStore(open control.OpenStore) (_ control.OpenStore, err error) {
	a.store.Swap(nil).Close()
	asked, at := open.Port, a.addr
	if open.Public {
		at = netip.IPv4Unspecified() // which Listen takes for IPv6 too
	}
	joins := !a.program.Builtin && !slices.ContainsFunc(a.commands, func(c program.Command) bool { return !c.JoinsStore(at) })
	if open.Port, err = freePort(asked); err == nil && joins {
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort(at.String(), strconv.Itoa(asked))); err == nil {
			a.store.Store(store.Serve(listener, open.Instances))
			open.Port, open.Served = listener.Addr().(*net.TCPAddr).Port, true
		}
	}
	if err != nil && asked != 0 {
		err = fault.Inputf("port %d (--master-port) cannot be used: %w; leave the flag out to get a free port", asked, err)
	}
	return open, err
}

// freePort tries all addresses, as a store that PyTorch serves will. It binds without
// listening, so nobody can connect meanwhile.
func freePort(port int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	defer syscall.Close(fd)
	if port != 0 { // the last attempt's closed connections are no obstacle
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	}
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Port: port}); err != nil {
		return 0, err
	}
	bound, err := syscall.Getsockname(fd)
	if err != nil {
		return 0, err
	}
	return bound.(*syscall.SockaddrInet4).Port, nil
}
