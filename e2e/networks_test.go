package e2e

import (
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
	"github.com/polaunch/polaunch/internal/testhosts"
)

// showNetwork prints what PyTorch would use, then runs a collective.
func showNetwork(t *testing.T) string {
	return "echo $MASTER_ADDR $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME; " + build(t, "examples/pi") + " >/dev/null"
}

func TestOneHostUsesLoopback(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	run(t, "-n", "2", "sh", "-c", showNetwork(t)).printedLines("127.0.0.1 lo", "127.0.0.1 lo")
	run(t, "-H", "127.0.0.2,127.0.0.3", build(t, "examples/pi")).prints(`hosts: 2`)
}

// Every test host also has a container bridge, and its own name for the right interface.
func TestNetworkIsChosenFromWhatWorks(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, 2)
	first := cluster.Hosts[0]
	for name, c := range map[string]struct {
		flags []string
		want  []string
	}{
		"names": {[]string{"-H", "host1,host2"}, []string{first.Address + " net1", first.Address + " net2"}},
		"IPv6": {[]string{"-H", "[" + first.Address6 + "]:1,root@" + cluster.Hosts[1].Address6},
			[]string{first.Address6 + " net1", first.Address6 + " net2"}},
		"subnet": {[]string{"-H", "host1,host2", "--host-subnet", "fd77::/64", "--transport", "tcp"},
			[]string{first.Address6 + " net1 net1", first.Address6 + " net2 net2"}},
		"with the launcher's machine": {[]string{"-H", "localhost,host2"},
			[]string{testhosts.LauncherAddress + " bridge0", testhosts.LauncherAddress + " net2"}},
	} {
		t.Run(name, func(t *testing.T) {
			args := append(c.flags, "--ssh-command", cluster.SSHCommand(), "sh", "-c", showNetwork(t))
			launch{prefix: cluster.Prefix()}.start(t, args...).exits(0).printedLines(c.want...)
		})
	}
	t.Run("a subnet that a host lacks", func(t *testing.T) {
		j := site{t: t, cluster: cluster}.shell("--host-subnet net1", "true")
		j.exits(2).endsWith("host2", "net1")
	})
}

func TestThisMachinesOwnNameNeedsNoSSH(t *testing.T) {
	t.Parallel()
	hosts := newCluster(t, 1).Hosts
	list := writeFile(t, "hosts", "HOST1 slots=2\n"+hosts[0].Address+"\n")
	launch{prefix: hosts[0].Prefix()}.start(t, "--hostfile", list, "--ssh-command", "false", "printenv", "RANK").exits(0).printedLines("0", "1", "2")
}

// Gloo takes an interface's first address, which here leads nowhere.
func TestGlooReachesAnAddressThatIsNotItsInterfacesFirst(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, 3)
	hosts, python := cluster.Hosts, testenv.Python(t)
	names := writeFile(t, "hosts", "127.0.0.1 localhost\n127.0.1.1 host1\n10.77.0.2 host2\n10.77.0.3 host3\n")
	for _, h := range hosts {
		h.Run("mount --bind " + names + " /etc/hosts")
	}
	hosts[1].Run("ip addr del 10.77.0.2/24 dev net2; ip addr add 10.99.0.2/24 dev net2; ip addr add 10.77.0.2/24 dev net2")
	hosts[2].Run("ip addr del 10.77.0.3/24 dev net3; ip addr add 10.77.0.3/32 dev lo; ip route add 10.77.0.0/24 dev net3 src 10.77.0.3")
	site{t: t, cluster: cluster}.start(launch{}, python, "-c", "import torch.distributed as d; d.init_process_group('gloo'); d.barrier(); d.destroy_process_group()").exits(0)
}
