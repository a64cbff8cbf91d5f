package testhosts

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/polaunch/polaunch/internal/testenv"
)

// Host is one machine of a cluster. Its methods fail the test on any error.
type Host struct {
	// Name is its host name, and its alias in ssh's config.
	Name string
	// Address and Address6 are on the cluster's network, at Interface.
	Address, Address6, Interface string
	// Home is the home folder of a login over ssh.
	Home string

	c       *Cluster
	port    string  // the bridge's end of its cable
	network *holder // outlasts a power cut
	system  *holder // processes, mounts and host name; nil while powered off
	hidden  []string
}

func (c *Cluster) newHost(number int) *Host {
	c.t.Helper()
	h := &Host{
		Name:      fmt.Sprint("host", number),
		Address:   fmt.Sprint("10.77.0.", number),
		Address6:  fmt.Sprintf("fd77::%x", number),
		Interface: fmt.Sprint("net", number),
		c:         c,
		port:      fmt.Sprint("port", number),
		network:   c.hold(holdOnly, "unshare", "--net"),
	}
	h.Home = c.path(h.Name)
	if err := os.Mkdir(h.Home, 0o700); err != nil {
		c.t.Fatal(err)
	}
	c.ip(h.network.enter("net"),
		"link set lo up",
		"link add docker0 up type bridge",
		"addr add 172.17.0.1/16 dev docker0",
		// Linux takes up to a second to notice a carrier if both ends have the same index.
		fmt.Sprintf("link add %s index 1000 up type veth peer name %s netns %d", h.Interface, h.port, c.network.pid),
		"addr add "+h.Address+"/24 dev "+h.Interface,
		"addr add "+h.Address6+"/64 dev "+h.Interface+" nodad")
	c.write(h.Name+".keys", c.read("user_key.pub"))
	c.write(h.Name+".conf", fmt.Sprintf(`HostKey %q
AuthorizedKeysFile %q
SetEnv "HOME=%s"
AuthenticationMethods publickey
PermitRootLogin yes
StrictModes no
UsePAM no
`, c.path("host_key"), c.path(h.Name+".keys"), h.Home))
	h.Restore()
	return h
}

// boot starts sshd under a shell that is the host's first process. sshd writes its
// pid file once it listens. By the boot id, UCX tells whether it may share memory with a peer.
// Hosts have the same pids, by which OpenMP names its files in /dev/shm; a clash there is a SIGBUS.
func (h *Host) boot() {
	h.c.t.Helper()
	script := fmt.Sprintf(`mount -t tmpfs none /run
mount -t tmpfs none /dev/shm
mount -t sysfs none /sys
cat /proc/sys/kernel/random/uuid >/run/boot_id
mount --bind /run/boot_id /proc/sys/kernel/random/boot_id
mkdir /run/sshd
echo %s >/proc/sys/kernel/hostname
%s -D -f '%s' -E '%s' &
until [ -e /run/sshd.pid ]; do kill -0 $!; sleep 0.01; done
`, h.Name, testenv.Program(h.c.t, "sshd"), h.c.path(h.Name+".conf"), h.c.path(h.Name+".log"))
	under := append(h.network.enter("net"), "unshare", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc")
	h.system = h.c.hold(script+holdOnly, under...)
	for _, dir := range h.hidden {
		h.cover(dir)
	}
}

// Prefix is the command that runs another with this host's network and name, as
// for --nnodes. It execs, so signals reach that command. The command sees the
// machine's own files, and outlasts a power cut.
func (h *Host) Prefix() []string { return h.system.enter("net", "uts") }

// CutOff unplugs the host at the far end of its cable: packets vanish, and nothing is told.
func (h *Host) CutOff() {
	h.c.t.Helper()
	h.c.ip(h.c.Prefix(), "link set "+h.port+" nomaster")
}

// PowerOff cuts the host off and ends all its processes, so that no peer hears of it.
func (h *Host) PowerOff() {
	h.c.t.Helper()
	h.CutOff()
	if h.system != nil {
		h.system.stop()
		h.system = nil
	}
}

// Restore plugs the host in again, and starts it if it was powered off.
func (h *Host) Restore() {
	h.c.t.Helper()
	if h.system == nil {
		h.boot()
	}
	h.c.ip(h.c.Prefix(), "link set "+h.port+" master bridge0 up")
}

// BlockPorts drops whatever others send to any port of the host but ssh's, as a firewall would.
func (h *Host) BlockPorts() {
	h.c.t.Helper()
	h.filter("tcp dport != 22 drop; meta l4proto udp drop")
}

// BlockFrom drops the connections and datagrams that one other host starts.
func (h *Host) BlockFrom(other *Host) {
	h.c.t.Helper()
	h.filter(fmt.Sprintf("ip saddr %s drop; ip6 saddr %s drop", other.Address, other.Address6))
}

func (h *Host) filter(rules string) {
	h.c.t.Helper()
	h.c.run(h.network.enter("net"), `table inet firewall { chain input {
type filter hook input priority 0; iif lo accept; ct state established accept; `+rules+"\n}\n}\n", "nft", "-f", "-")
}

// Run runs a shell script as a login on the host would, with the host's own mounts.
func (h *Host) Run(script string) {
	h.c.t.Helper()
	h.c.run(h.system.enter("net", "uts", "mount"), "", "sh", "-ec", script)
}

// RefuseKey makes the host's sshd refuse the launcher's key.
func (h *Host) RefuseKey() {
	h.c.t.Helper()
	h.c.write(h.Name+".keys", "")
}

// Hide covers a folder with an empty one, on this host alone.
func (h *Host) Hide(dir string) {
	h.c.t.Helper()
	h.hidden = append(h.hidden, dir)
	h.cover(dir)
}

func (h *Host) cover(dir string) {
	h.c.t.Helper()
	h.c.run(h.system.enter("mount"), "", "mount", "-t", "tmpfs", "none", dir)
}

// Processes returns the command line of each live process that a login started on
// the host, by its pid on the machine.
func (h *Host) Processes() map[int]string {
	found := map[int]string{}
	if h.system == nil {
		return found
	}
	inside, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid_for_children", h.system.pid))
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		// A process that ends meanwhile fails one of these reads, and is rightly left out.
		pid, _ := strconv.Atoi(entry.Name())
		if ns, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid)); err != nil || ns != inside {
			continue
		}
		args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		line := strings.TrimSpace(strings.ReplaceAll(string(args), "\x00", " "))
		if line != "" && !strings.HasPrefix(line, "sshd") && !strings.HasSuffix(line, holdOnly) {
			found[pid] = line
		}
	}
	return found
}

// WaitIdle waits until [Host.Processes] is empty, and fails the test if it stays otherwise.
func (h *Host) WaitIdle() {
	h.c.t.Helper()
	for deadline := time.Now().Add(patience); len(h.Processes()) > 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.c.t.Errorf("left behind on %s: %v", h.Name, h.Processes())
			return
		}
	}
}

func (c *Cluster) checkIdle() {
	for _, h := range c.Hosts {
		h.WaitIdle()
	}
}
