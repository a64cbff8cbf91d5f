package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/testhosts"
)

// shortTraining is the same work, and so must give the same weights, on any hosts.
var shortTraining = []string{"--num-replicas", "12", "train", "--set", "steps=30"}

// trained waits for a job that runs shortTraining, and returns its summary.
func (j *job) trained() summary {
	j.t.Helper()
	runs, _ := filepath.Glob(filepath.Join(j.exits(0).dir, "runs", "*", "summary.json"))
	if len(runs) != 1 {
		j.t.Fatalf("the summaries are %q", runs)
	}
	return readSummary(j.t, filepath.Dir(runs[0]))
}

// oneHost holds the weights' hash of shortTraining in a single process, once a test has needed it.
var oneHost struct {
	sync.Once
	weights string
}

func sameWeightsAsOneHost(t *testing.T, got summary, hosts, instances int) {
	t.Helper()
	oneHost.Do(func() { oneHost.weights = run(t, shortTraining...).trained().WeightsSHA256 })
	if got.WeightsSHA256 != oneHost.weights || got.Hosts != hosts || got.Instances != instances || got.Restarts != 0 {
		t.Errorf("got %+v\nwant the weights %s from %d instances on %d hosts", got, oneHost.weights, instances, hosts)
	}
}

func TestThreeHostsTrainLikeOne(t *testing.T) {
	cluster := newCluster(t, 3)
	for name, c := range map[string]struct {
		flags     []string
		instances int
		transport string
	}{
		"equal slots":           {cluster.Flags(2, 2, 2), 6, "nats"},
		"slots of 1, 2 and 3":   {cluster.Flags(1, 2, 3), 6, "nats"},
		"encrypted":             {append(cluster.Flags(), "--encrypt"), 3, "nats"},
		"encrypted, direct TCP": {append(cluster.Flags(), "--encrypt", "--transport", "tcp"), 3, "tcp"},
	} {
		t.Run(name, func(t *testing.T) {
			// Each host sees an empty working directory of its own, and never the run's folder.
			dir := t.TempDir()
			cluster.Hide(dir)
			got := launch{dir: dir, prefix: cluster.Prefix()}.start(t, slices.Concat(c.flags, shortTraining)...).trained()
			sameWeightsAsOneHost(t, got, 3, c.instances)
			if got.BytesSent[c.transport] == 0 || c.instances > 3 && got.BytesSent["shm"] == 0 {
				t.Errorf("bytes sent: %v", got.BytesSent)
			}
		})
	}
}

func TestHostWithoutTheBinaryGetsOneCopy(t *testing.T) {
	s := site{t: t, cluster: newCluster(t, 2)}
	bare := s.cluster.Hosts[1]
	bare.Hide(filepath.Dir(binary(t)))
	copies := func(h *testhosts.Host) (found []fs.FileInfo) {
		_ = filepath.Walk(h.Home, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				found = append(found, info)
			}
			return err
		})
		return found
	}
	s.shell("", "uname -n").exits(0).printedLines("host1", "host2")
	first := copies(bare)
	s.shell("", "uname -n").exits(0).printedLines("host1", "host2")
	if second := copies(bare); len(first) != 1 || len(second) != 1 || !os.SameFile(first[0], second[0]) || copies(s.cluster.Hosts[0]) != nil {
		t.Errorf("the bare host had %d files, then %d; the other has %d", len(first), len(second), len(copies(s.cluster.Hosts[0])))
	}
}

func TestFailedStartNamesHostAndCause(t *testing.T) {
	type ground struct {
		other        *testhosts.Host
		dir, program string
	}
	t.Parallel()
	for name, c := range map[string]struct {
		spoil func(*testhosts.Host, ground)
		cause string
	}{
		"unreachable host":  {func(h *testhosts.Host, _ ground) { h.CutOff() }, "ssh"},
		"refused key":       {func(h *testhosts.Host, _ ground) { h.RefuseKey() }, "Permission denied"},
		"missing program":   {func(h *testhosts.Host, g ground) { h.Hide(filepath.Dir(g.program)) }, "my-program"},
		"missing directory": {func(h *testhosts.Host, g ground) { h.Hide(filepath.Dir(g.dir)) }, "my-directory"},
		"blocked port":      {func(h *testhosts.Host, _ ground) { h.BlockPorts() }, "firewall"},
		"blocked pair":      {func(h *testhosts.Host, g ground) { h.BlockFrom(g.other) }, "host1: cannot connect to host2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := site{t: t, cluster: newCluster(t, 3)}
			dir, program := subfolder(t, "my-directory"), writeFile(t, "my-program", "#!/bin/sh\necho started\n")
			c.spoil(s.cluster.Hosts[1], ground{s.cluster.Hosts[0], dir, program})
			binary(t)
			began := time.Now()
			j := s.start(launch{dir: dir}, program)
			if j.wait() == 0 || strings.Contains(j.stdout.String(), "started") {
				t.Error("the job ran")
			}
			t.Logf("ended after %v", time.Since(began))
			j.endsWith("host2", c.cause)
		})
	}
}

func TestCutOffHostEndsTheJobAndCleansUp(t *testing.T) {
	t.Parallel()
	s := site{t: t, cluster: newCluster(t, 3)}
	j := s.shell("--hang-timeout 4s --grace 1s", family+idle).printsTimes(3, "ready")
	lost := s.cluster.Hosts[1]
	lost.CutOff()
	began := time.Now()
	j.exits(1).endsWith("host2")
	t.Logf("the job ended after %v", time.Since(began))
	lost.WaitIdle()
	t.Logf("the host was clean after %v", time.Since(began))
}

func TestAllHostsDumpOnTheLaunchersMachine(t *testing.T) {
	cluster, dir := newCluster(t, 2), t.TempDir()
	cluster.Hide(dir)
	args := append(cluster.Flags(), "train", "--set", "steps=1", "--set", "dump={path: dump, ops: [relu]}")
	launch{dir: dir, prefix: cluster.Prefix()}.start(t, args...).exits(0)
	if files, _ := filepath.Glob(filepath.Join(dir, "dump", "step-0", "*.safetensors")); len(files) != 2 {
		t.Errorf("two replicas gave %q", files)
	}
}

func TestTheUsersSSHConfigDoesNotBreakAStart(t *testing.T) {
	cluster := newCluster(t, 2)
	cluster.AddSSHConfig("Host worker*\n  HostName 10.77.0.2\n  ProxyJump host1\n  RemoteCommand tmux new\n  RequestTTY force")
	flags := []string{"--ssh-command", cluster.SSHCommand(), "-H", "worker[1-24]", "printenv", "WORLD_SIZE"}
	launch{prefix: cluster.Prefix()}.start(t, flags...).exits(0).printedLines(slices.Repeat([]string{"24"}, 24)...)
}

func TestALoginThatIsDroppedInSilenceIsRepeated(t *testing.T) {
	cluster := newCluster(t, 1)
	ssh := writeFile(t, "ssh.sh", `mkdir "$0.tried" 2>/dev/null && exit 255; exec `+cluster.SSHCommand()+` "$@"`)
	launch{prefix: cluster.Prefix()}.start(t, "--ssh-command", "sh "+ssh, "-H", "host1", "echo", "started").exits(0).printedLines("started")
}
