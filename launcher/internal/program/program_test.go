package program

import (
	"net/netip"
	"os"
	"strings"
	"testing"
)

func write(t *testing.T, files map[string]string) {
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWhoJoinsTheAgentsStore(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, map[string]string{
		"plain.py": "import torch; print(os.environ['MASTER_PORT'] == '1')", "sets.py": "import torch; os.environ['MASTER_PORT'] = '1'",
		"binds.py": "s.bind(('', int(os.environ['MASTER_PORT'])))", "tcp.py": "init_process_group(init_method='tcp://a:1')",
		"comments.py": "'''Do not use\n tcp://a:1'''\nimport torch  # it's not tcp://\ndef f():\r\n  r\"\"\"TCPStore(\"\"\"\r\n",
		"strings.py":  "import torch\nf('#', \"\"\"\n\"\"\", \"\\\"#\", 'tcp://a:1')\n\"\"\"end\"\"\"",
		"comments.sh": "# export MASTER_PORT=1\npython plain.py",
		"plain.sh":    "exec python plain.py", "sets.sh": "cd .; $PYTHON \"sets.py\"", "tool": "#!/usr/bin/env python3\nmain()", "other": "#!/bin/sh\n./serve",
	})
	for command, want := range map[string]bool{
		"python3 plain.py": true, "python3.12 -m pkg": true, "sh plain.sh": true, "./tool": true,
		"python3 comments.py": true, "sh comments.sh": true, "python3 strings.py": false,
		"python3 sets.py": false, "python3 binds.py": false, "python3 tcp.py": false, "python3 -u -m sets": false, "sh sets.sh": false, "./other": false, "env MASTER_PORT=1 python3 plain.py": false,
	} {
		if got := Read(strings.Fields(command)).JoinsStore(netip.MustParseAddr("127.0.0.1")); got != want {
			t.Errorf("%s: got %t", command, got)
		}
	}
}

func TestACommandThatSetsMasterAddrJoinsOnlyAStoreThere(t *testing.T) {
	for _, c := range []struct {
		setting, store string
		want           bool
	}{
		{"localhost", "127.0.0.1", true},
		{"'127.0.0.1'", "127.0.0.1", true},
		{"{addr}", "127.0.0.1", true}, // as a script prints it
		{"10.0.0.1", "127.0.0.1", false},
		{`"$(hostname)"`, "127.0.0.1", false},
		{"`hostname`", "10.0.0.1", false},
		{"localhost", "10.0.0.1", false},
		{"10.0.0.1", "10.0.0.1", true},
		{"fd00::1", "fd00::1", true},
		{"gpu1", "0.0.0.0", true},
	} {
		command := Read([]string{"sh", "-c", "export MASTER_ADDR=" + c.setting + "; python3 -m train"})
		if got := command.JoinsStore(netip.MustParseAddr(c.store)); got != c.want {
			t.Errorf("MASTER_ADDR=%s, and the store at %s: got %t", c.setting, c.store, got)
		}
	}
}

func TestALargeFileIsSampledToItsEnds(t *testing.T) {
	t.Chdir(t.TempDir())
	large := strings.Repeat("x", 2*wholeSize)
	write(t, map[string]string{"a": "a" + large + "a", "same": "a" + large + "a", "start": "b" + large + "a", "end": "a" + large + "b", "longer": "ax" + large + "a"})
	for _, name := range []string{"same", "start", "end", "longer"} {
		if equal := digest(name) == digest("a"); equal != (name == "same") {
			t.Errorf("%s has the digest %s, and a has %s", name, digest(name), digest("a"))
		}
	}
}
