package address

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/launcher/internal/control"
)

// machineWith takes "name prefix" pairs.
func machineWith(via string, interfaces ...string) (info control.HostInfo) {
	info.Via, _ = netip.ParseAddr(via)
	for _, i := range append([]string{"lo 127.0.0.1/8", "docker0 172.17.0.1/16"}, interfaces...) {
		name, prefix, _ := strings.Cut(i, " ")
		info.Interfaces = append(info.Interfaces, control.Interface{Name: name, Prefix: netip.MustParsePrefix(prefix)})
	}
	return info
}

func TestOfRemote(t *testing.T) {
	launcher := machineWith("", "eth0 10.0.0.1/24")
	for name, c := range map[string]struct {
		host        control.HostInfo
		named, want string
	}{
		"where ssh arrived":          {machineWith("10.1.0.2", "eth0 10.0.0.2/24", "ib0 10.1.0.2/24"), "10.0.0.2", "10.1.0.2"},
		"over IPv6":                  {machineWith("fd00::2", "eth0 10.0.0.2/24", "eth0 fd00::2/64"), "10.0.0.2", "fd00::2"},
		"by its name":                {machineWith("", "eth0 10.0.0.2/24", "ib0 10.1.0.2/24"), "10.1.0.2", "10.1.0.2"},
		"under srun":                 {machineWith("10.0.0.1", "eth0 10.9.0.2/24"), "10.9.0.2", "10.9.0.2"},
		"a name that gives loopback": {machineWith("", "eth0 10.0.0.2/24"), "127.0.0.1", "10.0.0.2"},
		"through a tunnel":           {machineWith("127.0.0.1", "eth0 10.0.0.2/24"), "192.0.2.1", "10.0.0.2"},
		"only a container bridge":    {machineWith("", "eth0 10.9.0.2/24"), "192.0.2.1", "invalid IP"},
	} {
		got, err := OfRemote(c.host, launcher, func() []netip.Addr { return []netip.Addr{netip.MustParseAddr(c.named)} })
		if got.String() != c.want || got.IsValid() != (err == nil) {
			t.Errorf("%s: got %v, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestInSubnet(t *testing.T) {
	host := machineWith("", "eth0 10.0.0.2/24", "ib0 10.1.0.2/24")
	for _, subnet := range []string{"ib0", "10.1.0.0/16", "10.1.0.9/24"} {
		if got, err := InSubnet(host, subnet); err != nil || got.String() != "10.1.0.2" {
			t.Errorf("%s: got %v, %v", subnet, got, err)
		}
	}
	if _, err := InSubnet(host, "eth1"); err == nil || !strings.Contains(err.Error(), "ib0 10.1.0.2/24") {
		t.Errorf("got %v", err)
	}
}
