package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testhosts"
)

// movesOn waits until a trial has gone on far enough to hold a snapshot. Steps go on record as one begins.
func (j *job) movesOn() *job {
	j.t.Helper()
	for range 2 {
		steps := j.stepsOnRecord()
		j.until("more steps", func() bool { return j.stepsOnRecord() > steps })
	}
	return j
}

// unending is a trial that outlasts any moves, however slow the test, and has no checkpoint to fall back on.
// Its learning rate does not depend on the number of steps.
func unending(flags ...string) []string {
	return trial{steps: 1e8}.args(flags, "--set", "checkpoint.every_steps=0", "--set", "optimizer.schedule.type=constant")
}

// stopsAsUnbroken interrupts an unending trial, and has a resume finish it at once. That must
// leave the weights of an unbroken run, and its every loss once.
func (j *job) stopsAsUnbroken(otherNodes ...*job) {
	t := j.t
	t.Helper()
	j.movesOn().signal(syscall.SIGINT)
	for _, node := range append(otherNodes, j) {
		node.exits(130)
	}
	step := must.Get(strconv.Atoi(j.prints(`stopped after step (\d+) `)[1]))
	args := append(unending("-n", "1"), "--set", fmt.Sprint("steps=", step+1))
	if got, want := outcomeOf(launch{dir: j.dir}.start(t, append(args, "--resume")...)), outcomeOf(run(t, args...)); got != want {
		t.Errorf("the weights are %s, and an unbroken run's %s; the metrics are equal: %t", got.weights, want.weights, got.metrics == want.metrics)
	}
}

func TestTrainingMovesBetweenHosts(t *testing.T) {
	t.Parallel()
	cluster, me := newCluster(t, 2), user(t)
	me.prefix = cluster.Prefix()
	args := unending("--name", "a", "-n", "3", "--max-restarts", "1", "--ssh-command", cluster.SSHCommand())
	j := me.start(t, args...).movesOn()
	me.start(t, "hosts", "a", "remove", "localhost").exits(2).endsWith("no host is left")
	me.start(t, "hosts", "a", "add", "localhost").exits(2).endsWith("in the job already")
	cluster.Hosts[1].RefuseKey()
	me.start(t, "hosts", "a", "add", "host2").exits(1).endsWith("Permission denied")
	j.restarted(0)

	me.start(t, "hosts", "a", "add", "host1").exits(0)
	me.start(t, "hosts", "a", "remove", "localhost").exits(0)
	me.start(t, "hosts", "a", "add", "localhost").exits(0)
	j.prints(`restart 3\), from the snapshot`)
	j.prints(`instance 2 on host1\n.*restart 1\), from the snapshot(?s:.*)move from localhost to host1\n.*restart 2\), from the snapshot`)
	j.stopsAsUnbroken()
}

// startElastic starts a node whose instances say the world's size, and wait.
func startElastic(t *testing.T, h, leader *testhosts.Host) *job {
	flags := "--nnodes 1:3 --nproc-per-node 2 --hang-timeout 2s --rdzv-backend c10d --rdzv-conf last_call_timeout=0.1 --rdzv-endpoint " + leader.Address
	return startNode(t, h, nodeToken, flags, "sh", "-c", "echo $RANK of $WORLD_SIZE; exec sleep 600")
}

func TestAnElasticJobGrowsAndShrinks(t *testing.T) {
	t.Parallel()
	hosts := newCluster(t, 3).Hosts
	first := startElastic(t, hosts[0], hosts[0]).printsTimes(2, "of 2")
	second, third := startElastic(t, hosts[1], hosts[0]), startElastic(t, hosts[2], hosts[0])
	for _, node := range []*job{first, second, third} {
		node.printsTimes(2, "of 6")
	}
	hosts[2].CutOff()
	first.prints(`of 6\n(?s:.*)0 of 4`)
	second.signal(syscall.SIGTERM)
	second.exits(143)
	first.prints(`of 6\n(?s:.*)0 of 2`)
	hosts[2].Restore()
	third.prints(`of 6\n(?s:.*)2 of 4`)
	third.signal(syscall.SIGINT)
	first.exits(130)
	third.exits(130)
}

// pods are nodes that train, in one folder.
type pods struct {
	t     *testing.T
	hosts []*testhosts.Host
	me    launch
	args  []string
}

func newPods(t *testing.T, n int) *pods {
	p := &pods{t: t, hosts: newCluster(t, n).Hosts, me: user(t)}
	p.me.env = append(p.me.env, "POLAUNCH_TOKEN="+nodeToken)
	p.args = unending("--nnodes", fmt.Sprint(n), "--nproc-per-node", "1", "--hang-timeout", "2s", "--rdzv-endpoint", p.hosts[0].Address)
	return p
}

func (p *pods) start(rank int) *job {
	l := p.me
	l.prefix = p.hosts[rank].Prefix()
	return l.start(p.t, p.args...)
}

func TestEvictedNodesComeBack(t *testing.T) {
	t.Parallel()
	p := newPods(t, 2)
	nodes := []*job{p.start(0), p.start(1)}
	for _, rank := range []int{1, 0} {
		nodes[0].movesOn()
		nodes[rank].signal(syscall.SIGTERM)
		nodes[rank].exits(143)
		nodes[1-rank].prints("waiting up to 10m")
		nodes[rank] = p.start(rank)
		nodes[0].prints("from the snapshot of step")
	}
	nodes[0].stopsAsUnbroken(nodes[1])
}

func TestASnapshotOutlivesTheEvictionOfBothItsHolders(t *testing.T) {
	t.Parallel()
	p := newPods(t, 3)
	nodes := []*job{p.start(0), p.start(1), p.start(2)}
	nodes[0].movesOn()
	for _, rank := range []int{1, 2} {
		nodes[rank].signal(syscall.SIGTERM)
		nodes[rank].exits(143)
	}
	nodes[1], nodes[2] = p.start(1), p.start(2)
	nodes[0].prints("from the snapshot of step")
	nodes[0].stopsAsUnbroken(nodes[1:]...)
}

func TestAKilledNodeIsTakenBack(t *testing.T) {
	t.Parallel()
	p := newPods(t, 2)
	first, second := p.start(0), p.start(1)
	first.movesOn()
	second.signal(syscall.SIGKILL)
	first.prints("moves from node1 to node0")
	second = p.start(1)
	first.prints("instance 1 on node1\n.*from the snapshot")
	first.stopsAsUnbroken(second)
}

func TestANodeThatReturnsUnfitIsToldAndAnotherIsWaitedFor(t *testing.T) {
	t.Parallel()
	hosts := newCluster(t, 2).Hosts
	start := func(rank int, program ...string) *job {
		return startNode(t, hosts[rank], nodeToken, "--nnodes 2 --max-restarts 1 --rdzv-endpoint "+hosts[0].Address, program...)
	}
	say := []string{"sh", "-c", "echo $RANK is $LOCAL_RANK; exec sleep 600"}
	first := start(0, say...)
	start(1, say...).printsTimes(1, "1 is 0").signal(syscall.SIGKILL)
	first.prints("waiting up to 10m")
	start(1, "./missing").exits(2).endsWith("goes on without this node", "./missing does not exist")
	start(1, say...).printsTimes(1, "1 is 0").signal(syscall.SIGINT)
	first.exits(130)
}

func TestNodesAreStoppedOnPurposeAtOnce(t *testing.T) {
	t.Parallel()
	p := newPods(t, 2)
	p.args = append(p.args, "--resume")
	for _, stop := range []func(first, second *job){
		func(first, second *job) { second.signal(syscall.SIGTERM); first.signal(syscall.SIGTERM) },
		func(_, _ *job) {
			l := p.me
			l.prefix = p.hosts[1].Prefix()
			l.start(t, "stop", "second").exits(0)
		},
	} {
		first := p.start(0)
		p.args = append([]string{"--name", "second"}, p.args...)
		second := p.start(1)
		p.args = p.args[2:]
		first.movesOn()
		stop(first, second)
		first.exits(143)
		second.exits(143)
	}
}

func TestNodeZeroIsStartedAgain(t *testing.T) {
	t.Parallel()
	for name, sig := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "paused": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			p := newPods(t, 2)
			old, second := p.start(0), p.start(1)
			old.movesOn().signal(sig)
			first := p.start(0)
			first.prints(`going on with job \w+, which the other nodes were running, from the snapshot of step`)
			if first.movesOn(); sig == syscall.SIGSTOP {
				old.signal(syscall.SIGCONT)
				old.exits(1).endsWith("without this node 0")
			}
			first.stopsAsUnbroken(second)
		})
	}
}

// BenchmarkPlannedMove reports how long training pauses when a host is added or removed.
func BenchmarkPlannedMove(b *testing.B) {
	j := launch{}.start(b, "--name", "moved", "-n", "4", "-H", "127.0.0.2", "train", "--out", "out", "--set", "steps=10000000")
	var paused time.Duration
	moves := 0
	for b.Loop() {
		j.movesOn()
		began := time.Now()
		run(b, "hosts", "moved", []string{"add", "remove"}[moves%2], "127.0.0.3")
		moves++
		j.until("training", func() bool { return strings.Count(j.stderr.String(), "resuming from") == moves })
		paused += time.Since(began)
	}
	b.ReportMetric(paused.Seconds()/float64(moves), "s-paused")
}
