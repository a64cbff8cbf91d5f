package e2e

import (
	"syscall"
	"testing"
	"time"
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
		j := s.shell("-n 2 --grace 10m", "trap 'echo stubborn' TERM\n"+idle)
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
