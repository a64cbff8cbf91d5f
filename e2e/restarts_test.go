package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

// flaky fails in a different instance in each of the first two attempts, once all have
// started. A detached child holds a lock, which the next attempt must find free.
const flaky = `attempt=$TORCHELASTIC_RESTART_COUNT
exec 9>lock$RANK; flock -n 9 || echo met the last attempt
setsid sleep 600 &
echo attempt $attempt of $TORCHELASTIC_MAX_RESTARTS, rank $RANK; echo $MASTER_PORT >>ports$attempt
[ $attempt = 2 ] && exit
[ $RANK = $((attempt + 2)) ] || wait
until [ $(wc -l <ports$attempt) = 4 ]; do sleep 0.05; done
exit $((attempt + 40))`

func TestInstancesRestartTogether(t *testing.T) {
	testenv.Program(t, "flock")
	everywhere(t, func(t *testing.T, s site) {
		j := s.shell("-n 4 --max-restarts 2", flaky).exits(0)
		var want []string
		for attempt := range 3 {
			for rank := range 4 {
				want = append(want, fmt.Sprintf("attempt %d of 2, rank %d", attempt, rank))
			}
			ports := readFile(t, fmt.Sprint(j.dir, "/ports", attempt))
			if first, _, _ := strings.Cut(ports, "\n"); ports != strings.Repeat(first+"\n", 4) {
				t.Errorf("attempt %d disagrees on the master port: %q", attempt, ports)
			}
		}
		j.printedLines(want...)
	})
}

func TestRestartsRunOut(t *testing.T) {
	testenv.Program(t, "flock")
	everywhere(t, func(_ *testing.T, s site) {
		s.shell("-n 4 --max-restarts 1", flaky).exits(41).endsWith("instance 3", "code 41")
	})
}
