package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

func TestSeveralProgramsShareOneJob(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		say := "echo $0 $RANK/$WORLD_SIZE $A"
		s.start(launch{}, "-n", "1", "-x", "A=1", "sh", "-c", say, "a", ":", "-n", "2", "sh", "-c", say, "b").exits(0).printedLines("a 0/3 1", "b 1/3", "b 2/3")
	})
}

func TestFilesThatDifferBetweenHostsAreNamed(t *testing.T) {
	cluster, dir := newCluster(t, 2), t.TempDir()
	cluster.Hide(dir)
	for _, h := range cluster.Hosts {
		h.Run("cd " + dir + "; echo $(uname -n) | tee train.py >data.csv; echo same >same.py; printf '#!/bin/sh\\necho ran #%s' $(uname -n) >python3; chmod +x python3")
	}
	start := func(args ...string) *job { return site{t: t, cluster: cluster}.start(launch{dir: dir}, args...) }
	for name, command := range map[string][]string{
		"train.py": {"cat", "train.py"}, "./python3": {"./python3", "same.py"}, "train.py ": {"sh", "-c", "cat train.py"},
		" train.py": {"-m", "train"},
	} {
		j := start(command...).exits(2)
		if j.endsWith(strings.TrimSpace(name)+" differs", "host1:", "host2:"); j.stdout.String() != "" {
			t.Error("the work started")
		}
	}
	start("--allow-different-files", "cat", "train.py").exits(0).printedLines("host1", "host2")
	start("true", "same.py", "--data=data.csv").exits(0).endsWith("warning: data.csv differs")

	flags := "--nnodes 2 --rdzv-endpoint " + cluster.Hosts[0].Address
	var nodes []*job
	for _, h := range cluster.Hosts {
		l := launch{dir: filepath.Dir(writeFile(t, "train.py", h.Name)), prefix: h.Prefix(), env: []string{"POLAUNCH_TOKEN=" + nodeToken}}
		nodes = append(nodes, l.start(t, append(strings.Fields(flags), "cat", "train.py")...))
	}
	for _, node := range nodes {
		node.exits(2).endsWith("train.py differs", "node0:", "node1:")
	}
}

func TestALostHostsInstancesStayWithinTheSlots(t *testing.T) {
	testenv.Linux(t)
	for list, want := range map[string]int{"127.0.0.2:2,127.0.0.3:1": 1, "127.0.0.2:1,127.0.0.3:1,127.0.0.4:2": 0, "127.0.0.2:2,127.0.0.3:1,127.0.0.4:2 -n 3": 0} {
		j := launch{}.stepper(t, "--max-restarts 1 -H "+list, "-do break-host")
		if j.exits(want); want != 0 {
			j.prints("too few free slots for instances 0-1 of 127.0.0.2")
		}
	}
}
