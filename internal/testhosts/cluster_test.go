package testhosts

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func (c *Cluster) ssh(host, script string, options ...string) (string, error) {
	argv := slices.Concat(c.Prefix(), []string{"ssh", "-F", c.path("ssh_config")}, options, []string{host, script})
	out, err := command(argv...).CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (c *Cluster) wantOutput(host, script, want string) {
	c.t.Helper()
	if got, err := c.ssh(host, script); err != nil || got != want {
		c.t.Fatalf("%s on %s: %q, %v; want %q", script, host, got, err, want)
	}
}

func TestHostsHaveTheirOwnNameHomeAndFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	c := New(t, 2)
	c.Hosts[1].Hide(dir)
	c.wantOutput("host1", "echo $(uname -n) $HOME $(ls "+dir+")", "host1 "+c.Hosts[0].Home+" file")
	c.wantOutput(c.Hosts[1].Address6, "echo $(uname -n) $(ls "+dir+")", "host2")
	c.wantOutput("host1", "touch /dev/shm/file; ls /dev/shm", "file")
	c.wantOutput("host2", "ls /dev/shm", "")

	c.Hosts[0].RefuseKey()
	if out, _ := c.ssh("host1", "true"); !strings.Contains(out, "Permission denied") {
		t.Errorf("after RefuseKey: %q", out)
	}
}

func TestPowerOffEndsProcessesAndRestoreBoots(t *testing.T) {
	t.Parallel()
	c := New(t, 1)
	h := c.Hosts[0]
	c.wantOutput("host1", "setsid sleep 600 >/dev/null 2>&1 &", "")
	// In the middle of its exec, a process has no command line.
	for deadline := time.Now().Add(patience); len(h.Processes()) == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the detached process is not listed")
		}
	}
	h.PowerOff()
	if out, err := c.ssh("host1", "true", "-o", "ConnectTimeout=1"); err == nil {
		t.Fatalf("reached a host that is off: %q", out)
	}
	h.Restore()
	h.BlockPorts()
	c.wantOutput("host1", "echo up", "up")
}

func TestDelayLengthensTheRoundTrip(t *testing.T) {
	t.Parallel()
	c := New(t, 2)
	c.Delay(5)
	if got := c.Hosts[0].RoundTrip(c.Hosts[1]); got < 8*time.Millisecond {
		t.Errorf("a round trip takes %v", got)
	}
	c.wantOutput("host2", "echo up", "up")
}
