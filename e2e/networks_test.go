package e2e

import (
	"testing"

	"github.com/polaunch/polaunch/internal/needs"
	"github.com/polaunch/polaunch/internal/testhosts"
)

// showNetwork prints what PyTorch would use, then runs a collective.
func showNetwork(t *testing.T) string {
	return "echo $MASTER_ADDR $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME; " + build(t, "examples/pi") + " >/dev/null"
}

func TestOneHostUsesLoopback(t *testing.T) {
	needs.Linux(t)
	run(t, "-n", "2", "sh", "-c", showNetwork(t)).printedLines("127.0.0.1 lo lo", "127.0.0.1 lo lo")
	run(t, "-H", "127.0.0.2,127.0.0.3", build(t, "examples/pi")).prints(`hosts: 2`)
}

// Every test host also has a container bridge, and its own name for the right interface.
func TestNetworkIsChosenFromWhatWorks(t *testing.T) {
	cluster := newCluster(t, 2)
	first := cluster.Hosts[0]
	for name, c := range map[string]struct {
		flags []string
		want  []string
	}{
		"names": {[]string{"-H", "host1,host2"}, []string{first.Address + " net1 net1", first.Address + " net2 net2"}},
		"IPv6": {[]string{"-H", "[" + first.Address6 + "]:1,root@" + cluster.Hosts[1].Address6},
			[]string{first.Address6 + " net1 net1", first.Address6 + " net2 net2"}},
		"subnet": {[]string{"-H", "host1,host2", "--host-subnet", "fd77::/64", "--transport", "tcp"},
			[]string{first.Address6 + " net1 net1", first.Address6 + " net2 net2"}},
		"with the launcher's machine": {[]string{"-H", "localhost,host2"},
			[]string{testhosts.LauncherAddress + " bridge0 bridge0", testhosts.LauncherAddress + " net2 net2"}},
	} {
		t.Run(name, func(t *testing.T) {
			args := append(c.flags, "--ssh-command", cluster.SSHCommand(), "sh", "-c", showNetwork(t))
			launch{prefix: cluster.Prefix()}.start(t, args...).exits(0).printedLines(c.want...)
		})
	}
	t.Run("a subnet that a host lacks", func(t *testing.T) {
		j := site{t, cluster}.shell("--host-subnet net1", "true")
		j.exits(2).endsWith("host2", "net1")
	})
}
