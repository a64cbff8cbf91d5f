package e2e

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testhosts"
)

const threeLoopbackHosts = "-H 127.0.0.2,127.0.0.3,127.0.0.4 "

func TestRecoversFromAnInstancesFault(t *testing.T) {
	t.Parallel()
	for action, cause := range map[string]string{
		"die":    "instance 1 on localhost was killed by SIGKILL after step 5",
		"freeze": `instance 1 on localhost is frozen \(it has been stopped by a signal for \S+\) after step 5`,
		"glitch": "instance 1 on localhost failed after step 5: scripted glitch",
		"panic":  "instance 1 on localhost exited with code 2 after step 5",
	} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			j := launch{}.stepper(t, "--max-restarts 1 --hang-timeout 2s", "-do "+action)
			j.endsUnbroken()
			j.prints(cause)
			j.prints(`^attempt 1 on 1 hosts from step [345]$`)
			if n := strings.Count(j.stdout.String(), "filling"); n != 1 {
				t.Errorf("the shared bytes were filled %d times in two attempts", n)
			}
		})
	}
}

func TestRecoversFromAnAgentsFault(t *testing.T) {
	t.Parallel()
	const agent, keeper = 1, 2
	for name, c := range map[string]struct {
		flags       string
		generations int
		signal      syscall.Signal
		victims     []int
		want        string
	}{
		"killed":                 {threeLoopbackHosts, agent, syscall.SIGKILL, []int{1}, "on 3 hosts from step [345]"},
		"keeper killed":          {threeLoopbackHosts, keeper, syscall.SIGKILL, []int{1}, "on 3 hosts from step [345]"},
		"frozen":                 {threeLoopbackHosts + "--hang-timeout 2s", agent, syscall.SIGSTOP, []int{1}, "on 3 hosts from step [345]"},
		"lone host":              {"", agent, syscall.SIGKILL, []int{1}, "on 1 hosts from step 0"},
		"lone host with a spare": {"--spare-hosts 127.0.0.9", agent, syscall.SIGKILL, []int{1}, "on 1 hosts from step [345]"},
		"with its backup":        {threeLoopbackHosts, agent, syscall.SIGKILL, []int{1, 2}, "on 3 hosts from step 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := launch{}.stepper(t, c.flags+" --max-restarts 2", "-do hold")
			j.prints("^holding")
			var pids []int
			for _, instance := range c.victims {
				pids = append(pids, j.ancestor(instance, c.generations))
			}
			for _, pid := range pids {
				j.strike(pid, syscall.SIGSTOP) // so that neither outlives the other by a restart
			}
			for _, pid := range pids {
				j.strike(pid, c.signal)
			}
			j.endsUnbroken()
			j.prints(`host \S+ was lost`)
			j.prints(`^attempt \d ` + c.want)
		})
	}
}

func TestAnAgentThatDiesOnItsWayUpIsStartedAgain(t *testing.T) {
	t.Parallel()
	// This ssh runs the command here, but the first time ends the agent's input after the script's two lines.
	ssh := writeFile(t, "ssh-once", `#!/bin/sh
if mkdir tried 2>/dev/null; then { read -r a; echo "$a"; read -r b; echo "$b"; } | sh -c "$2"; else exec sh -c "$2"; fi
`)
	j := launch{env: []string{"XDG_CACHE_HOME=" + t.TempDir()}}.stepper(t, "-H far --max-restarts 1", "", "--ssh-command", ssh)
	j.endsUnbroken()
	j.prints("starting the agents again")
}

func TestAKeeperThatIsKilledAtAnyMomentOfTheStartIsReplaced(t *testing.T) {
	everyWay(t, func(t *testing.T, s site) {
		for delay := time.Duration(0); delay < 40*time.Millisecond; delay += 5 * time.Millisecond {
			j, keeper := s.shell("-n 2 --max-restarts 1", gate), 0
			j.until("an agent", func() bool {
				pids := j.pids()
				if s.cluster != nil && !s.nodes {
					pids = slices.Collect(maps.Keys(s.cluster.Hosts[1].Processes()))
				}
				for _, pid := range pids {
					if args := procStrings(pid, "cmdline"); len(args) == 4 && args[1] == "_agent" {
						keeper, _ = strconv.Atoi(statFields(pid)[1])
					}
				}
				return keeper > 1
			})
			held := must.Get(os.FindProcess(keeper)) // behind ssh, it lacks the job's marker
			time.Sleep(delay)
			must.Do(t, held.Kill())
			j.prints("again|restarting")
			if j.openGate().exits(0); strings.Contains(j.stderr.String(), "firewall") {
				t.Error("a firewall was blamed")
			}
		}
	})
}

func TestABrokenHostIsRetired(t *testing.T) {
	t.Parallel()
	survivors := launch{}.stepper(t, threeLoopbackHosts+"--max-restarts 1", "-do break-host")
	survivors.endsUnbroken()
	survivors.prints(`^attempt 1 on 2 hosts from step [345]$`)

	spare := launch{}.stepper(t, threeLoopbackHosts+"--max-restarts 1 --spare-hosts 127.0.0.9", "-do break-host")
	spare.endsUnbroken()
	spare.prints(`^filling on 127.0.0.9$`)

	last := launch{}.stepper(t, "--max-restarts 1", "-do break-host").exits(1)
	last.prints("giving up")
	last.restarted(0)
}

func TestAHostThatIsCutOffAndReturns(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it builds test hosts")
	}
	cluster := testhosts.New(t, 3)
	j := launch{prefix: cluster.Prefix()}.stepper(t, "--max-restarts 1 --hang-timeout 3s", "-do hold -attempts 2 -stride 2", cluster.Flags()...)
	j.prints("^holding")
	cluster.Hosts[1].CutOff()
	j.prints(`^attempt 1 on 2 hosts from step [345]$`)
	cluster.Hosts[1].Restore()
	j.releaseHold()
	cluster.Hosts[1].WaitIdle()
	j.endsUnbroken()
	j.prints("host host2 was lost: it has not answered")
	j.restarted(1)
}

func TestRestartPolicy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags, script  string
		code, restarts int
		want           string
	}{
		"bad input":       {"--max-restarts 3", "-do input", 2, 0, "^polaunch: scripted input$"},
		"a trap":          {"--max-restarts 3", "-do trap", 1, 0, "instance 1 on localhost failed after step 5: scripted trap"},
		"a mismatch":      {"--max-restarts 3", "-do differ", 2, 0, `differ in the flavor:\n  instances 0,2 on localhost: false \(from -do\)\n  instance 1 on localhost: true`},
		"a no-show":       {"--max-restarts 3", "-do skip-join", 1, 0, "instance 1 exited while the others were waiting to join"},
		"no restarts":     {"", "-do die", 137, 0, "instance 1 on localhost was killed by SIGKILL after step 5\n  instances 0,2 ended"},
		"no progress":     {"--max-restarts 1", "-do die -attempts 9", 137, 1, "--max-restarts 1 is used up"},
		"progress":        {"--max-restarts 1", "-do die -attempts 3 -stride 2", 0, 3, "^attempt 3 "},
		"at the one step": {"--max-restarts 9", "-do panic -attempts 9", 2, 2, `(?s)failed 3 times after step 5.*\| panic: scripted panic`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := launch{}.stepper(t, c.flags, c.script).exits(c.code)
			j.prints(c.want)
			j.restarted(c.restarts)
		})
	}
}

func TestAnErrorOfAllInstancesIsPrintedOnce(t *testing.T) {
	t.Parallel()
	j := launch{}.stepper(t, "", "-do fail-to-fill").exits(2)
	if got, want := j.stderr.String(), "polaunch: data.csv:7: not a number\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
