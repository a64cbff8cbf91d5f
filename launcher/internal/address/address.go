// Package address chooses where each process of a job listens.
//
// A host's own name is never resolved on that host, where it often gives
// 127.0.1.1 or a container bridge. The evidence is what has already worked: the
// address at which ssh arrived, and the route that leads there.
package address

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// Loopback is where everything listens in a job on one machine.
var Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Observe describes this machine's network.
func Observe() (control.HostInfo, error) {
	info := control.HostInfo{PID: os.Getpid()}
	info.Hostname, _ = os.Hostname()
	info.Machine = info.Hostname + networkNamespace()
	if fields := strings.Fields(os.Getenv("SSH_CONNECTION")); len(fields) == 4 {
		info.Via, _ = netip.ParseAddr(fields[2])
		info.Via = info.Via.Unmap()
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return info, err
	}
	for _, i := range interfaces {
		addrs, _ := i.Addrs()
		for _, addr := range addrs {
			prefix, err := netip.ParsePrefix(addr.String())
			if err == nil && i.Flags&net.FlagUp != 0 && !prefix.Addr().IsLinkLocalUnicast() {
				info.Interfaces = append(info.Interfaces, control.Interface{Name: i.Name, Prefix: prefix})
			}
		}
	}
	return info, nil
}

// networkNamespace tells apart kernels, and network namespaces of one kernel.
func networkNamespace() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return string(boot) + namespace
}

// InterfaceOf names the interface that has addr, if any does.
func InterfaceOf(info control.HostInfo, addr netip.Addr) string {
	for _, i := range info.Interfaces {
		if i.Prefix.Addr() == addr {
			return i.Name
		}
	}
	return ""
}

// FirstOwned returns the first of addrs that a host has, and at which another could reach it.
func FirstOwned(info control.HostInfo, addrs ...netip.Addr) (netip.Addr, bool) {
	for _, addr := range addrs {
		if addr = addr.Unmap(); !addr.IsLoopback() && InterfaceOf(info, addr) != "" {
			return addr, true
		}
	}
	return netip.Addr{}, false
}

// InSubnet returns a host's address in a network given as a CIDR or an interface's name.
func InSubnet(info control.HostInfo, subnet string) (netip.Addr, error) {
	network, _ := netip.ParsePrefix(subnet)
	var all []string
	for _, i := range info.Interfaces {
		if i.Name == subnet || network.Contains(i.Prefix.Addr()) {
			return i.Prefix.Addr(), nil
		}
		all = append(all, i.Name+" "+i.Prefix.String())
	}
	return netip.Addr{}, fault.Inputf("no address is in --host-subnet %s; there are %s", subnet, strings.Join(all, ", "))
}

// OfRemote returns the address of a host on another machine than the launcher's.
// Named resolves the host's name at the launcher. It is needed if Via is not the
// host's: srun hands on the SSH_CONNECTION of the user's login to another machine.
func OfRemote(host, launcher control.HostInfo, named func() []netip.Addr) (netip.Addr, error) {
	if addr, ok := FirstOwned(host, host.Via); ok {
		return addr, nil
	}
	if addr, ok := FirstOwned(host, named()...); ok {
		return addr, nil
	}
	for _, i := range host.Interfaces {
		addr := i.Prefix.Addr()
		near := slices.ContainsFunc(launcher.Interfaces, func(l control.Interface) bool { return l.Prefix.Contains(addr) })
		// An address that both have is a private bridge, such as Docker's.
		if near && !addr.IsLoopback() && InterfaceOf(launcher, addr) == "" {
			return addr, nil
		}
	}
	return netip.Addr{}, errors.New("none of its addresses is known to be reachable; name the network with --host-subnet")
}

// Toward returns this machine's address on the route to remote. It sends nothing.
func Toward(remote netip.Addr) (netip.Addr, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(remote, 9)))
	if err != nil {
		return netip.Addr{}, fmt.Errorf("find the route to %v: %w", remote, err)
	}
	defer conn.Close()
	return Of(conn.LocalAddr()), nil
}

// Of returns the IP address of one end of a TCP or UDP connection.
func Of(end net.Addr) netip.Addr {
	addr, _ := netip.ParseAddrPort(end.String())
	return addr.Addr().Unmap()
}

// ForGloo returns the value of GLOO_SOCKET_IFNAME under which Gloo listens where other hosts reach
// it. Gloo takes an interface's first address, and with no interface that of the host's own name.
// An error says that neither is addr; the value is then the best that there is.
func ForGloo(ctx context.Context, info control.HostInfo, addr netip.Addr) (string, error) {
	name := InterfaceOf(info, addr)
	first := slices.IndexFunc(info.Interfaces, func(i control.Interface) bool { return i.Name == name && i.Prefix.Addr().Is4() == addr.Is4() })
	if first < 0 || info.Interfaces[first].Prefix.Addr() == addr {
		return name, nil
	}
	named, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", info.Hostname)
	if _, ok := FirstOwned(info, named...); ok {
		return "", nil
	}
	return name, fmt.Errorf("PyTorch's Gloo cannot listen at %v, which is neither the first address of %s nor that of the name %s; "+
		"if it fails to connect, add the address to /etc/hosts under that name", addr, name, info.Hostname)
}
