package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/testenv"
)

// idle says that it is ready, and then runs traps until the gate opens.
const idle = "echo ready\n" + gate

func TestSchedulersWarningsReachEveryInstance(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		j := s.shell("-n 4", "trap 'echo first' USR1; trap 'echo second' USR2\n"+idle).printsTimes(4, "ready")
		j.signal(syscall.SIGUSR1)
		j.printsTimes(4, "first").signalGroup(syscall.SIGUSR2)
		j.printsTimes(4, "second").openGate().exits(0)
	})
}

func TestGraceLetsACheckpointFinish(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		j := s.shell("-n 2 --grace 10m", "trap 'echo saving; "+gate+"echo saved; exit' TERM; echo ready; sleep 600 & wait")
		j.printsTimes(2, "ready").signal(syscall.SIGTERM)
		j.printsTimes(2, "saving").openGate().exits(143).printedLines("ready", "ready", "saving", "saving", "saved", "saved")
	})
}

func TestGraceRunsOut(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		j := s.shell("-n 2 --grace 200ms", "trap '' TERM\n"+idle)
		j.printsTimes(2, "ready").signal(syscall.SIGTERM)
		j.exits(143)
	})
}

func TestSecondCtrlCEndsTheJob(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		j := s.shell("-n 2 --grace 10m", "trap 'echo stubborn' INT\n"+idle)
		j.printsTimes(2, "ready").signalGroup(syscall.SIGINT)
		j.printsTimes(2, "stubborn")
		time.Sleep(300 * time.Millisecond) // or it counts as the first, delivered twice
		j.signalGroup(syscall.SIGINT)
		j.exits(130)
	})
}

func TestHangUp(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		j := s.shell("-n 2", idle)
		j.printsTimes(2, "ready").signalGroup(syscall.SIGHUP)
		j.exits(129)

		j = s.start(launch{prefix: []string{"nohup"}}, "-n", "2", "sh", "-c", "trap 'echo alive' USR1\n"+idle)
		j.printsTimes(2, "ready").signalGroup(syscall.SIGHUP)
		j.signal(syscall.SIGUSR1)
		j.printsTimes(2, "alive").openGate().exits(0)
	})
}

func TestTheSignalThatCameIsPassedOnOnce(t *testing.T) {
	python := testenv.Python(t)
	const script = `import os, signal, time
for s in signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP:
    signal.signal(s, lambda n, _: os.write(1, b"got %d\n" % n))
os.write(1, b"ready\n")
while not os.path.exists("gate"): time.sleep(0.02)`
	everyWay(t, func(t *testing.T, s site) {
		for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT} {
			j := s.start(launch{}, "-n", "2", "--grace", "10m", python, "-c", script).printsTimes(2, "ready")
			j.signalGroup(sig)
			got := fmt.Sprint("got ", int(sig))
			j.printsTimes(2, got).openGate().exits(128+int(sig)).printedLines("ready", "ready", got, got)
			if strings.Contains(j.stderr.String(), "goroutine") {
				t.Error("the launcher printed its stacks")
			}
		}
	})
}

func TestAHandlerStillHasItsChildren(t *testing.T) {
	python := testenv.Python(t)
	script := writeFile(t, "save.py", `import signal, subprocess, sys, time
loader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
def save(*_):
    time.sleep(0.3)
    loader.stdin.write(b"saved\n")
    print(loader.stdout.readline().decode(), end="")
    sys.exit()
signal.signal(signal.SIGTERM, save)
print("ready\n", end="")
time.sleep(600)`)
	wrapper := writeFile(t, "wrapper.sh", "trap 'exit 1' TERM\n"+python+" "+script+"\ntrue\n")
	everyWay(t, func(_ *testing.T, s site) {
		for _, command := range [][]string{{python, script}, {"sh", "-c", python + " " + script + "; true"}, {"bash", wrapper}} {
			j := s.start(launch{}, append([]string{"-n", "2", "--grace", "10m"}, command...)...).printsTimes(2, "ready")
			j.signal(syscall.SIGTERM)
			j.exits(143).printedLines("ready", "ready", "saved", "saved")
		}
	})
}

func TestAProgramInAnotherProcessGroupHasItsGraceTime(t *testing.T) {
	testenv.Linux(t)
	script := writeFile(t, "save.sh", "trap 'trap \"\" TERM INT; sleep 0.3; echo saved; $1; exit' TERM INT\n"+idle)
	for _, command := range [][]string{{"sh", "-c", "timeout 1h sh " + script + "; true"}, {"setsid", "-w", "sh", script}} {
		j := launch{}.start(t, append([]string{"--grace", "10m"}, command...)...).printsTimes(1, "ready")
		j.signal(syscall.SIGTERM)
		j.exits(143).printedLines("ready", "saved")
	}
	j := launch{}.start(t, "--grace", "10m", "setsid", "-w", "sh", script, "sleep 600").printsTimes(1, "ready")
	j.signal(syscall.SIGINT)
	j.printsTimes(1, "saved").signal(syscall.SIGINT)
	j.exits(130)
}

func TestADisownedJobOutlivesItsShell(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		shell := []string{"bash", "--norc", "-ic", `("$@"; echo $? >code) & disown; ` + strings.Replace(gate, "gate", "logout", 1), "bash"}
		j, terminal := s.atTerminal(launch{prefix: shell}, "-n", "2", "sh", "-c", idle+"echo more; cat; echo last")
		j.printsTimes(2, "ready").touch("logout").wait()
		_ = terminal.Close()
		j.openGate().leavesNothing()
		if code := readFile(t, filepath.Join(j.dir, "code")); code != "0\n" {
			t.Errorf("the job ended with %q", code)
		}
	})
}

func TestSIGTERMEndsAJobWhoseReaderHasStalled(t *testing.T) {
	everyWay(t, func(_ *testing.T, s site) {
		unread, pipe, _ := os.Pipe()
		defer unread.Close()
		defer pipe.Close()
		l := launch{adjust: func(cmd *exec.Cmd) { cmd.Stdout, cmd.Stderr = pipe, pipe }}
		j := s.start(l, "-v", "-n", "2", "--grace", "10m", "yes")
		j.until("a full pipe", func() bool {
			room, _ := unix.Poll([]unix.PollFd{{Fd: int32(pipe.Fd()), Events: unix.POLLOUT}}, 0)
			return room == 0
		})
		if j.follower != nil {
			j.instancePID(1)
			j.follower.signal(syscall.SIGTERM)
		}
		j.signal(syscall.SIGTERM)
		j.exits(143)
	})
}
