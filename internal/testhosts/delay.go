package testhosts

import (
	"fmt"
	"regexp"
	"time"

	"github.com/polaunch/polaunch/internal/testenv"
)

// Delay holds every packet that a host sends for so many milliseconds. It needs no netem
// in the kernel: packets go one by one through two programs at each host. So the network
// also becomes slow, takes processor time, and drops some of a burst. Call it once.
func (c *Cluster) Delay(milliseconds int) {
	c.t.Helper()
	for _, h := range c.Hosts {
		h.delay(milliseconds)
	}
}

// delay lengthens the host's cable:
//
//	port ── splice ── near ── vde_switch ── wirefilter ── far ── bridge0
func (h *Host) delay(milliseconds int) {
	h.c.t.Helper()
	splice, near, far := "splice-"+h.port, "near-"+h.port, "far-"+h.port
	h.c.ip(h.c.Prefix(),
		"tuntap add "+near+" mode tap",
		"tuntap add "+far+" mode tap",
		"link add "+splice+" up type bridge mcast_snooping 0",
		"link set "+h.port+" master "+splice,
		"link set "+near+" master "+splice+" txqueuelen 10000 up",
		"link set "+far+" master bridge0 txqueuelen 10000 up")
	h.port = far
	// The switch drops what wirefilter is late to read, hence the long queue and the priority.
	// wirefilter ends when its input does. The host's first answer shows that the cable works.
	script := fmt.Sprintf(`mount -t tmpfs none /run
echo 1000 >/proc/sys/net/unix/max_dgram_qlen
%s --daemon --hub --tap %s --sock /run/hub </dev/null >&2
sleep infinity | chrt --fifo 1 %s -v /run/hub:tap://%s -d LR%d >&2 &
%s -c 1 -i 0.05 -w 30 %s >&2
`, testenv.Program(h.c.t, "vde_switch"), near, testenv.Program(h.c.t, "wirefilter"), far, milliseconds,
		testenv.Program(h.c.t, "ping"), h.Address)
	h.c.hold(script+holdOnly, append(h.c.Prefix(), "unshare", "--pid", "--fork", "--kill-child", "--mount-proc")...)
}

// RoundTrip measures the mean time for a packet to go to another host and back.
func (h *Host) RoundTrip(other *Host) time.Duration {
	h.c.t.Helper()
	out := h.c.run(h.network.enter("net"), "", testenv.Program(h.c.t, "ping"), "-q", "-c", "50", "-i", "0.005", other.Address)
	match := regexp.MustCompile(`= [\d.]+/([\d.]+)/`).FindStringSubmatch(out)
	if match == nil {
		h.c.t.Fatalf("ping printed %q", out)
	}
	mean, _ := time.ParseDuration(match[1] + "ms")
	return mean
}
