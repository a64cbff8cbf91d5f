package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

// noisyVictims has every instance but the last bury the screen, and fail too, when it is stopped.
const noisyVictims = `if [ $RANK != 3 ]; then
	trap 'seq 300 | sed s/^/victim-noise-/ >&2; exit 1' TERM
	echo ready; sleep 600 & wait
fi
echo ready
` + gate

func TestFirstCauseComesLast(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		j := s.shell("-n 4", noisyVictims+"echo 'loading shard 9' >&2; echo 'ValueError: bad shard' >&2; exit 7")
		j.printsTimes(4, "ready").openGate().exits(7)
		j.endsWith("instance 3", s.lastHost(), "code 7", "loading shard 9", "ValueError: bad shard", "0-2")
		if stderr := j.stderr.String(); strings.LastIndex(stderr, "victim-noise") > strings.LastIndex(stderr, "ValueError") {
			t.Error("the victims' output follows the cause")
		}
	})
}

func TestCauseNamesTheSignal(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		j := s.shell("-n 4", noisyVictims+"ulimit -c 0; kill -SEGV $$")
		j.printsTimes(4, "ready").openGate().exits(139).endsWith("instance 3", s.lastHost(), "SIGSEGV")
	})
}

func TestCauseShowsThroughAnOutputFilter(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		s.shell("-n 2 --only-output-from-instance 0", "[ $RANK = 0 ] && exec sleep 600; printf 'no newline' >&2; exit 9").
			exits(9).endsWith("instance 1", "no newline")
	})
}

func TestTheFirstExceptionIsNamedHoweverItIsBuried(t *testing.T) {
	python := testenv.Python(t)
	script := writeFile(t, "buried.py", `import atexit, os, sys, time
def until(name):
    while not os.path.exists(name): time.sleep(0.01)
if os.environ["RANK"] == "0":
    until("raised" if sys.argv[1] == "slow" else "never")
    raise RuntimeError("the other rank is no longer there")
if sys.argv[1] == "hooks":
    atexit.register(lambda: sys.stderr.write("flushing\n" * 20))
if sys.argv[1] == "slow":
    atexit.register(lambda: (time.sleep(0.3), open("raised", "w"), time.sleep(1.5)))
raise ValueError("bad shard" + "\ndetail" * 20 * (sys.argv[1] == "long") + " key" * 50000 * (sys.argv[1] == "wide"))`)
	everyWay(t, func(t *testing.T, s site) {
		hostname, _ := os.Hostname()
		if s.cluster != nil {
			hostname = s.lastHost()
		}
		for _, how := range []string{"hooks", "long", "wide", "slow"} {
			j := s.start(launch{}, "-n", "2", "--log-dir", "logs", python, script, how).exits(1)
			j.endsWith("instance 1 on", hostname, "exited with code 1, after ValueError: bad shard")
			if reports, _ := filepath.Glob(filepath.Join(j.dir, "logs", "*", "report.txt")); len(reports) != 1 || !strings.Contains(readFile(t, reports[0]), "bad shard") {
				t.Errorf("%s: the reports are %q", how, reports)
			}
		}
	})
}
