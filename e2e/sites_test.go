package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
	"github.com/polaunch/polaunch/internal/testhosts"
)

// site is where a test's jobs run: on this machine, or over ssh on test hosts.
type site struct {
	t       *testing.T
	cluster *testhosts.Cluster // nil for this machine
	nodes   bool               // the job is started on each of the cluster's two hosts
}

// everywhere runs a test on this machine, and again over ssh on two hosts.
func everywhere(t *testing.T, test func(*testing.T, site)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		testenv.Linux(t)
		test(t, site{t: t})
	})
	t.Run("ssh", func(t *testing.T) { test(t, site{t: t, cluster: newCluster(t, 2)}) })
}

// everyWay is [everywhere], and once more with a launcher on each of two nodes.
func everyWay(t *testing.T, test func(*testing.T, site)) {
	everywhere(t, test)
	t.Run("nodes", func(t *testing.T) { test(t, site{t: t, cluster: newCluster(t, 2), nodes: true}) })
}

// startNodes returns node 0, which has the other node's output and processes too.
// Nothing keeps the two nodes' lines apart, so a program must write each in one piece.
func (s site) startNodes(l launch, args ...string) (first *job) {
	s.t.Helper()
	l.dir = cmp.Or(l.dir, s.t.TempDir())
	l.env = append(l.env, "POLAUNCH_TOKEN="+nodeToken)
	for _, h := range s.cluster.Hosts {
		node := l
		node.prefix = slices.Concat(l.prefix, h.Prefix())
		if first != nil {
			node.env = append(slices.Clone(l.env), first.marker)
			node.adjust = func(cmd *exec.Cmd) {
				if cmd.Stdout = &first.stdout; l.adjust != nil {
					l.adjust(cmd)
				}
			}
		}
		j := node.start(s.t, append([]string{"--nnodes", "2", "--rdzv-endpoint", s.cluster.Hosts[0].Address}, args...)...)
		if first == nil {
			first = j
		} else {
			first.follower = j
		}
	}
	return first
}

// newCluster starts test hosts, except in a short run.
func newCluster(t *testing.T, hosts int) *testhosts.Cluster {
	if testing.Short() {
		t.Skip("starts test hosts")
	}
	return testhosts.New(t, hosts)
}

// start starts polaunch on all the site's hosts.
func (s site) start(l launch, args ...string) *job {
	s.t.Helper()
	if s.nodes {
		return s.startNodes(l, args...)
	}
	if s.cluster != nil {
		l.prefix, args = slices.Concat(l.prefix, s.cluster.Prefix()), slices.Concat(s.cluster.Flags(), args)
	}
	return l.start(s.t, args...)
}

// shell starts a shell script, after launch flags that are separated by spaces.
func (s site) shell(flags, script string) *job {
	s.t.Helper()
	return s.start(launch{}, append(strings.Fields(flags), "sh", "-c", script)...)
}

// lastHost is the name of the host that runs the last instance.
func (s site) lastHost() string {
	if s.cluster == nil {
		return "localhost"
	}
	return s.cluster.Hosts[len(s.cluster.Hosts)-1].Name
}

// gate is a line of shell that waits until the test calls openGate.
const gate = "until [ -e gate ]; do sleep 0.05; done\n"

func (j *job) openGate() *job { return j.touch("gate") }

// touch makes an empty file in the job's working directory.
func (j *job) touch(name string) *job {
	j.t.Helper()
	if err := os.WriteFile(filepath.Join(j.dir, name), nil, 0o600); err != nil {
		j.t.Fatal(err)
	}
	return j
}

// printsTimes waits until stdout holds text n times.
func (j *job) printsTimes(n int, text string) *job {
	j.t.Helper()
	j.until(text+" from every instance", func() bool { return strings.Count(j.stdout.String(), text) >= n })
	return j
}

// printedLines expects stdout to be exactly these lines, in any order.
func (j *job) printedLines(want ...string) {
	j.t.Helper()
	got := strings.Split(strings.TrimSuffix(j.stdout.String(), "\n"), "\n")
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		j.t.Errorf("stdout has the lines\n%q, want\n%q", got, want)
	}
}

// endsWith expects the launcher's last message to hold each of these texts.
func (j *job) endsWith(texts ...string) {
	j.t.Helper()
	stderr := j.stderr.String()
	last := stderr[max(strings.LastIndex(stderr, "polaunch: "), 0):]
	for _, text := range texts {
		if !strings.Contains(last, text) {
			j.t.Errorf("no %q in the last message:\n%s", text, last)
		}
	}
}

// subfolder makes a folder that is alone in its parent.
func subfolder(t *testing.T, name string) string {
	dir := filepath.Join(t.TempDir(), name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	return dir
}
