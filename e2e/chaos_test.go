package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

// scripts/chaos sets these for a long series.
var (
	chaosSeed   = flag.Uint64("chaos.seed", 1, "decides TestChaos's layouts and faults")
	chaosFaults = flag.Int("chaos.faults", 5, "how many faults TestChaos makes")
	chaosCuts   = flag.Bool("chaos.cuts", false, "let TestChaos also cut hosts off and power them off; needs root")
)

const faultsPerRun = 5

// TestChaos trains again and again while it kills and stops the job's processes. The seed
// decides what is struck and on which cue; the exact moment is the machine's.
func TestChaos(t *testing.T) {
	testenv.Linux(t)
	t.Parallel()
	for made, number := 0, uint64(0); made < *chaosFaults; number++ {
		if number > uint64(2**chaosFaults) {
			t.Fatalf("only %d faults fitted into %d runs", made, number)
		}
		random := rand.New(rand.NewPCG(*chaosSeed, number))
		t.Run(fmt.Sprint("run ", number), func(t *testing.T) {
			if *chaosCuts && number%4 == 3 {
				made++
				loss := hostLoss{victim: random.IntN(3), returns: random.IntN(2) == 0, spare: random.IntN(2) == 0}
				t.Logf("fault: a lost host, %+v", loss)
				loss.test(t, random.IntN(100))
				return
			}
			if *chaosCuts && number%4 == 1 {
				made += nodesComeAndGo(t, random)
				return
			}
			c := startChaos(t, random)
			for n := 0; n < faultsPerRun && made < *chaosFaults && c.fault(); n++ {
				made++
			}
			c.trial.endsAsUnbroken(c.job)
		})
	}
}

// chaos is one run of a series.
type chaos struct {
	*job
	trial       trial
	random      *rand.Rand
	instances   int
	checkpoints bool
	name        string
	added       []string
}

func startChaos(t *testing.T, random *rand.Rand) *chaos {
	c := &chaos{name: "chaos-" + strconv.Itoa(os.Getpid()) + strings.ReplaceAll(filepath.Base(t.Name()), "_", "-"), trial: trialOf(700), random: random, instances: []int{2, 3, 6}[random.IntN(3)]}
	flags := []string{"--name", c.name, "-n", strconv.Itoa(c.instances), "--max-restarts", "10", "--hang-timeout", "2s", "--grace", "1s"}
	if random.IntN(2) == 0 {
		flags = append(flags, "-H", "127.0.0.2,127.0.0.3")
		if c.instances == 3 {
			flags[len(flags)-1] += ",127.0.0.4"
		}
		flags = append(flags, "--transport", []string{"auto", "nats", "tcp"}[random.IntN(3)])
	}
	every := []int{0, 10, 50}[random.IntN(3)]
	c.checkpoints = every > 0
	args := c.trial.args(flags, "--set", fmt.Sprint("checkpoint.every_steps=", every), "--set", fmt.Sprint("shard_optimizer=", random.IntN(4) > 0))
	t.Log(strings.Join(args, " "))
	c.job = launch{}.start(t, args...)
	return c
}

// fault waits for a cue, strikes, and waits for the restart. It returns false if the job ended first.
func (c *chaos) fault() bool {
	attempt := strings.Count(c.stderr.String(), "restarting")
	instances := func(entries ...string) []int {
		return c.pids(append(entries, fmt.Sprint("TORCHELASTIC_RESTART_COUNT=", attempt))...)
	}
	var victims []int
	rank := c.random.IntN(c.instances)
	if !c.catches(func() bool { victims = instances(fmt.Sprint("RANK=", rank)); return len(victims) > 0 }) {
		return false
	}
	cue, comes := c.cue(victims[0], attempt)
	what, sig := "SIGKILL of an instance", syscall.SIGKILL
	kind := c.random.IntN(8)
	// Once the weights are being written, a fault would race with the job's end.
	finishing := func() bool {
		weights, _ := filepath.Glob(filepath.Join(c.dir, "out", "model.safetensors*"))
		return len(weights) > 0
	}
	if kind == 0 {
		c.catches(func() bool { return len(instances()) == c.instances })
		what, victims = "SIGKILL of two instances", append(victims, instances(fmt.Sprint("RANK=", (rank+1)%c.instances))...)
	} else if parent, _ := strconv.Atoi(statFields(victims[0])[1]); kind == 1 && slices.Contains(c.pids(), parent) {
		what, victims = "SIGKILL of an agent", []int{parent}
	} else if kind == 2 {
		what, sig = "SIGSTOP of an instance", syscall.SIGSTOP
	}
	if !c.catches(func() bool { return comes() || finishing() }) || finishing() {
		return false
	}
	if kind >= 6 {
		if what, victims = c.move(), nil; what == "" {
			return false
		}
	}
	for _, pid := range victims {
		_ = c.signalPID(pid, sig) // the second may have gone with the first
	}
	c.t.Logf("fault: %s, %s, with %d steps on record", what, cue, c.stepsOnRecord())
	return c.catches(func() bool { return strings.Count(c.stderr.String(), "restarting") > attempt })
}

// move adds a host, or removes one that it has added. It returns nothing if no instance has moved.
func (c *chaos) move() (what string) {
	verb, host := "add", fmt.Sprint("127.0.1.", 1+len(c.added))
	if c.added = append(c.added, host); len(c.added)%2 == 0 {
		verb, host = "remove", c.added[len(c.added)-2]
	}
	before := strings.Count(c.stderr.String(), "spare")
	if (launch{}).start(c.t, "hosts", c.name, verb, host).wait() != 0 || strings.Count(c.stderr.String(), "spare") > before {
		return ""
	}
	return "hosts " + verb
}

// cue chooses the moment of a fault.
func (c *chaos) cue(victim, attempt int) (name string, comes func() bool) {
	trains := func() bool {
		text := c.stderr.String()
		return strings.LastIndex(text, "training mlp") > strings.LastIndex(text, "restarting")
	}
	switch kind := c.random.IntN(4); {
	case kind == 0:
		return map[bool]string{true: "during start-up", false: "during a recovery"}[attempt == 0], func() bool { return true }
	case kind == 1:
		return "during a snapshot", func() bool { return trains() && holdsSnapshot(victim) }
	case kind == 2 && c.checkpoints:
		return "during a checkpoint", func() bool {
			dirs := c.checkpointFiles("")
			return trains() && len(dirs) > len(c.checkpointFiles("manifest.json"))
		}
	}
	after := c.stepsOnRecord() + c.random.IntN(c.trial.steps/(2*faultsPerRun))
	return "in training", func() bool { return trains() && c.stepsOnRecord() > after }
}

// holdsSnapshot reports whether an instance has a snapshot's memory open, which it has only while it saves or loads one.
func holdsSnapshot(pid int) bool {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	return slices.ContainsFunc(links, func(link string) bool {
		target, _ := os.Readlink(link)
		return strings.Contains(target, "snapshot")
	})
}

// nodesComeAndGo evicts, kills or pauses one node after another, and starts each again. It returns how often.
func nodesComeAndGo(t *testing.T, random *rand.Rand) int {
	p := newPods(t, 2)
	nodes := []*job{p.start(0), p.start(1)}
	for range 2 {
		rank, sig := random.IntN(2), []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGSTOP}[random.IntN(3)]
		if rank == 1 {
			sig = syscall.SIGTERM // after anything else, node 0 goes on alone for a while, with the only snapshot
		}
		t.Logf("fault: signal %d to node %d", sig, rank)
		old := nodes[rank]
		before := strings.Count(nodes[0].movesOn().stderr.String(), "from the snapshot of")
		if old.signal(sig); sig != syscall.SIGSTOP {
			old.wait()
		}
		if nodes[rank] = p.start(rank); rank == 0 {
			before = 0
		}
		nodes[0].until("a restart", func() bool { return strings.Count(nodes[0].stderr.String(), "from the snapshot of") > before })
		if nodes[0].movesOn(); sig == syscall.SIGSTOP {
			old.signal(syscall.SIGCONT)
			old.exits(1)
		}
	}
	nodes[0].stopsAsUnbroken(nodes[1])
	return 2
}
