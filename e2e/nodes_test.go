package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/testhosts"
)

const nodeToken = "0123456789abcdef0123456789abcdef-the-nodes-token"

// startNode starts polaunch on one host, as Kubernetes or a person without ssh would.
func startNode(t *testing.T, h *testhosts.Host, token, flags string, program ...string) *job {
	t.Helper()
	l := launch{prefix: h.Prefix(), env: []string{"POLAUNCH_TOKEN=" + token}}
	return l.start(t, slices.Concat(strings.Fields(flags), program)...)
}

func TestEachNodeRunsItsOwnCommand(t *testing.T) {
	hosts := testhosts.New(t, 3).Hosts
	var nodes []*job
	for _, rank := range []int{2, 1, 0} { // node 0 comes last
		flags := fmt.Sprintf("--nnodes 3 --node_rank %d --nproc_per_node %d --master_addr %s --master_port 29500", rank, rank%2+1, hosts[0].Address)
		nodes = append(nodes, startNode(t, hosts[rank], nodeToken, flags, "sh", "-c", fmt.Sprintf("echo $RANK/$WORLD_SIZE $NODE_RANK command%d $MASTER_ADDR", rank)))
	}
	for _, node := range nodes {
		node.exits(0)
	}
	master := " " + hosts[0].Address
	nodes[2].printedLines("0/4 0 command0" + master)
	nodes[1].printedLines("1/4 1 command1"+master, "2/4 1 command1"+master)
	nodes[0].printedLines("3/4 2 command2" + master)
}

func TestNodesTrainLikeOneHost(t *testing.T) {
	hosts := newCluster(t, 3).Hosts
	var nodes []*job
	for _, h := range hosts { // the second owns the endpoint, and so is node 0
		nodes = append(nodes, startNode(t, h, nodeToken, "--nnodes 3 --nproc-per-node 2 --rdzv-id a --rdzv-endpoint "+hosts[1].Address, shortTraining...))
	}
	sameWeightsAsOneHost(t, nodes[1].trained(), 3, 6)
	nodes[0].exits(0)
	nodes[2].exits(0)
}

// startUnequalNodes starts nodes of 2 instances and of 1, and returns them in order.
func startUnequalNodes(t *testing.T, hosts []*testhosts.Host, command ...string) (first, second *job) {
	t.Helper()
	flags := "--nnodes 2 --rdzv-endpoint " + hosts[0].Address + " --nproc-per-node "
	return startNode(t, hosts[0], nodeToken, flags+"2", command...), startNode(t, hosts[1], nodeToken, flags+"1", command...)
}

// Node 0 alone would make it 4 instances, and refuse all but the last of these.
func TestNodesOfUnequalSize(t *testing.T) {
	hosts := newCluster(t, 2).Hosts
	first, second := startUnequalNodes(t, hosts, "train", "--set", "steps=5", "--set", "global_batch=9")
	if got := first.trained(); got.Instances != 3 {
		t.Errorf("got %+v", got)
	}
	second.exits(0)

	first, second = startUnequalNodes(t, hosts, "--num-replicas", "6", "printenv", "POPDIST_REPLICA_INDEX_OFFSET")
	first.exits(0).printedLines("0", "2")
	second.exits(0).printedLines("4")

	first, second = startUnequalNodes(t, hosts, "train", "--set", "replication_factor=4")
	first.exits(2).endsWith("3 instances (the nodes' --nproc-per-node)")
	second.exits(2).endsWith("3 instances (the nodes' --nproc-per-node)")
}

func TestNodeWithAWrongTokenIsRefused(t *testing.T) {
	hosts := newCluster(t, 2).Hosts
	flags := "--nnodes 2 --rdzv-endpoint " + hosts[0].Address
	first := startNode(t, hosts[0], nodeToken, flags, "echo", "first")
	stranger := startNode(t, hosts[1], strings.ToUpper(nodeToken), flags, "echo", "stranger")
	if stranger.wait() == 0 {
		t.Error("the stranger was let in")
	}
	stranger.endsWith("POLAUNCH_TOKEN")
	startNode(t, hosts[1], nodeToken, flags, "echo", "second").exits(0).printedLines("second")
	first.exits(0).printedLines("first")
}

func TestEveryNodeLearnsHowTheJobEnded(t *testing.T) {
	hosts := newCluster(t, 2).Hosts
	flags := "--nnodes 2 --rdzv-endpoint " + hosts[0].Address
	first := startNode(t, hosts[0], nodeToken, flags, "sleep", "600")
	startNode(t, hosts[1], nodeToken, flags, "sh", "-c", "echo out of memory >&2; exit 5").exits(5).endsWith("instance 1", "out of memory")
	first.exits(5).endsWith("instance 1", "out of memory")

	first = startNode(t, hosts[0], nodeToken, flags, "sh", "-c", family+idle)
	second := startNode(t, hosts[1], nodeToken, flags, "sh", "-c", family+idle)
	second.printsTimes(1, "ready")
	first.printsTimes(1, "ready").signal(syscall.SIGKILL)
	if second.wait() == 0 {
		t.Error("a node succeeded without its launcher")
	}
}

// A host's own name often resolves to loopback there, which no other node could reach.
func TestLocalAddrIsUsedUnlessItIsLoopback(t *testing.T) {
	hosts := newCluster(t, 2).Hosts
	flags := "--nnodes 2 --rdzv-endpoint " + hosts[0].Address + " --local-addr "
	first := startNode(t, hosts[0], nodeToken, flags+"127.0.1.1", "printenv", "MASTER_ADDR")
	startNode(t, hosts[1], nodeToken, flags+hosts[1].Address, "true").exits(0)
	first.exits(0).printedLines(hosts[0].Address)
}

func TestEachNodeKeepsAndFiltersItsOwnOutput(t *testing.T) {
	hosts := newCluster(t, 2).Hosts
	flags := "--nnodes 2 --nproc-per-node 2 --log-dir logs --rdzv-endpoint " + hosts[0].Address
	say := []string{"sh", "-c", "echo out$RANK; echo err$RANK >&2"}
	first := startNode(t, hosts[0], nodeToken, flags+" --local-ranks-filter 1 --tee 3", say...)
	second := startNode(t, hosts[1], nodeToken, flags+" --redirects 0:1", say...)
	first.exits(0).printedLines("[node0:1] out1")
	second.exits(0).printedLines("out3")
	second.prints("^err2$")
	for j, instances := range map[*job][]int{first: {0, 1}, second: {2, 3}} {
		logs, _ := filepath.Glob(filepath.Join(j.dir, "logs", "*", "attempt-0", "*"))
		if len(logs) != 2 || !strings.Contains(readFile(t, logs[0]), fmt.Sprint("out", instances[0])) {
			t.Errorf("the node of instances %v keeps %q", instances, logs)
		}
	}
}

func TestStatusShowsAFollowersOwnInstances(t *testing.T) {
	hosts, tmp := newCluster(t, 2).Hosts, t.TempDir()
	flags := "--nnodes 2 --nproc-per-node 2 --rdzv-endpoint " + hosts[0].Address
	first := startNode(t, hosts[0], nodeToken, flags, "sleep", "600")
	second := launch{prefix: hosts[1].Prefix(), env: []string{"POLAUNCH_TOKEN=" + nodeToken, "TMPDIR=" + tmp}}.start(t, strings.Fields(flags+" sleep 600")...)
	second.until("its instances in the status", func() bool {
		lines := statusLines(t, tmp)
		return len(lines) == 2 && lines[0].Instance == 2 && lines[1].Host == "node1" && lines[1].State == "running" && lines[1].PID > 0
	})
	first.signal(syscall.SIGTERM)
	first.exits(143)
	second.exits(143)
}

func TestKubeflowsVariablesMakeOneJob(t *testing.T) {
	hosts := newCluster(t, 2).Hosts
	var pods []*job
	for rank, h := range hosts {
		env := fmt.Sprintf("POLAUNCH_TOKEN=%s PET_NNODES=2 PET_NPROC_PER_NODE=1 PET_NODE_RANK=%d PET_MASTER_ADDR=%s PET_MASTER_PORT=23456", nodeToken, rank, hosts[0].Address)
		pods = append(pods, launch{prefix: h.Prefix(), env: strings.Fields(env)}.start(t, "sh", "-c", "echo $RANK/$WORLD_SIZE"))
	}
	pods[0].exits(0).printedLines("0/2")
	pods[1].exits(0).printedLines("1/2")
}

func TestNodesMeetUnderAnyName(t *testing.T) {
	hosts := newCluster(t, 3).Hosts
	first, service := hosts[0].Address, hosts[2].Address
	hosts[2].Run(`echo 1 >/proc/sys/net/ipv4/ip_forward; nft -f - <<END
table ip service {
chain in { type nat hook prerouting priority -100; tcp dport 29400 dnat to ` + first + `; }
chain out { type nat hook postrouting priority 100; masquerade; }
}
END`)
	const static, c10d = "--master-port 29400 --master-addr ", "--rdzv-backend c10d --rdzv-endpoint "
	for name, c := range map[string]struct{ first, second, ranks string }{
		"any address":      {static + "0.0.0.0 --node-rank 0", static + first + " --node-rank 1", "01"},
		"localhost":        {static + "localhost --node-rank 0", static + first + " --node-rank 1", "01"},
		"another name":     {c10d + "host1", c10d + "[" + hosts[0].Address6 + "]", "01"},
		"a service":        {static + service + " --node-rank 0", static + service + " --node-rank 1", "01"},
		"a service, c10d":  {c10d + service + " --rdzv-conf is_host=1", c10d + service, "01"},
		"reversed ranks":   {c10d + first + " --node-rank 1", c10d + first + " --node-rank 0", "10"},
		"one rank for all": {c10d + first + " --node-rank 0", c10d + first + " --node-rank 0", "01"},
	} {
		t.Run(name, func(t *testing.T) {
			say := []string{"sh", "-c", "echo $RANK $MASTER_ADDR"}
			nodes := []*job{startNode(t, hosts[0], nodeToken, "--nnodes 2 "+c.first, say...), startNode(t, hosts[1], nodeToken, "--nnodes 2 "+c.second, say...)}
			for i, node := range nodes {
				master := hosts[strings.Index(c.ranks, "0")]
				node.exits(0).prints(fmt.Sprintf("^%c (%s|%s)$", c.ranks[i], master.Address, master.Address6))
			}
		})
	}
	t.Run("two leaders", func(t *testing.T) {
		flags := "--nnodes 2 --node-rank 0 " + static + first
		startNode(t, hosts[0], nodeToken, flags, "true")
		startNode(t, hosts[1], nodeToken, flags, "true").exits(2).endsWith("two nodes have --node-rank 0")
	})
	t.Run("a short wait", func(t *testing.T) {
		for _, h := range hosts[:2] {
			startNode(t, h, nodeToken, "--nnodes 2 --rdzv-conf join_timeout=0.2 "+c10d+first, "true").exits(1).endsWith("200ms")
		}
	})
}
