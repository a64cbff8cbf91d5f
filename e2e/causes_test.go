package e2e

import (
	"strings"
	"testing"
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
