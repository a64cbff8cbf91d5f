package testhosts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

// The cluster's networks. The launcher has the last address of each.
const (
	Subnet          = "10.77.0.0/24"
	LauncherAddress = "10.77.0.254"

	launcherAddress6 = "fd77::fe"
)

// Cluster is a set of hosts, and the place from which a launcher reaches them.
type Cluster struct {
	Hosts []*Host

	t       testing.TB
	dir     string
	network *holder // the launcher's namespace, with the bridge
}

// New starts n hosts, named host1 and so on, and removes them when the test ends.
// It then fails the test if a process other than sshd is left on a host.
func New(t testing.TB, n int) *Cluster {
	t.Helper()
	testenv.Root(t)
	for _, program := range []string{"ssh", "sshd", "ssh-keygen", "ip", "nft", "unshare", "nsenter"} {
		testenv.Program(t, program)
	}
	if out, err := command("unshare", "--net", "--pid", "--fork", "--mount-proc", "true").CombinedOutput(); err != nil {
		testenv.Missing(t, fmt.Sprintf("the right to make namespaces (%v: %s)", err, out))
	}
	c := &Cluster{t: t, dir: t.TempDir()}
	c.network = c.hold(holdOnly, "unshare", "--net")
	c.ip(c.Prefix(),
		"link set lo up",
		"link add bridge0 type bridge mcast_snooping 0",
		// A fixed address, or the bridge would take a port's, and change it when that host is cut off.
		"link set bridge0 address 02:77:00:00:00:fe up",
		"addr add "+LauncherAddress+"/24 dev bridge0",
		"addr add "+launcherAddress6+"/64 dev bridge0 nodad")
	for _, key := range []string{"host_key", "user_key"} {
		c.run(nil, "", "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", c.path(key))
	}
	for number := 1; number <= n; number++ {
		c.Hosts = append(c.Hosts, c.newHost(number))
	}
	c.writeSSHConfig()
	t.Cleanup(c.checkIdle)
	return c
}

// Prefix is the command that runs another where the launcher belongs. It execs,
// so signals reach that command.
func (c *Cluster) Prefix() []string { return c.network.enter("net") }

// SSHCommand is the value for --ssh-command.
func (c *Cluster) SSHCommand() string { return fmt.Sprintf("ssh -F '%s'", c.path("ssh_config")) }

// Flags are the launch flags for a job on these hosts, with the given slots.
// Without slots, the list has every host and no counts.
func (c *Cluster) Flags(slots ...int) []string {
	var list []string
	for i, h := range c.Hosts {
		if slots == nil {
			list = append(list, h.Name)
		} else if i < len(slots) {
			list = append(list, fmt.Sprintf("%s:%d", h.Name, slots[i]))
		}
	}
	return []string{"--ssh-command", c.SSHCommand(), "-H", strings.Join(list, ",")}
}

// Hide covers a folder with an empty one on every host.
func (c *Cluster) Hide(dir string) {
	c.t.Helper()
	for _, h := range c.Hosts {
		h.Hide(dir)
	}
}

// AddSSHConfig puts lines before those of the launcher's ssh config.
func (c *Cluster) AddSSHConfig(lines string) {
	c.t.Helper()
	c.write("ssh_config", lines+"\n"+c.read("ssh_config"))
}

func (c *Cluster) writeSSHConfig() {
	var config strings.Builder
	for _, h := range c.Hosts {
		fmt.Fprintf(&config, "Host %s\n  HostName %s\n", h.Name, h.Address)
	}
	fmt.Fprintf(&config, `Host *
  IdentityFile %q
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile %q
  StrictHostKeyChecking yes
  KexAlgorithms curve25519-sha256
`, c.path("user_key"), c.path("known_hosts"))
	c.write("ssh_config", config.String())
	c.write("known_hosts", "* "+c.read("host_key.pub"))
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) read(name string) string {
	c.t.Helper()
	content, err := os.ReadFile(c.path(name))
	if err != nil {
		c.t.Fatal(err)
	}
	return string(content)
}

func (c *Cluster) write(name, content string) {
	c.t.Helper()
	if err := os.WriteFile(c.path(name), []byte(content), 0o600); err != nil {
		c.t.Fatal(err)
	}
}
