package e2e

import (
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

func TestInstancesKeepTheUsersSchedulingPolicy(t *testing.T) {
	// Field 41 is the policy: 0 is normal and 3 batch. The agent's comes second.
	const policies = `echo $(cut -d' ' -f41 /proc/$$/stat) $(cut -d' ' -f41 /proc/$PPID/task/*/stat | sort -n | tail -1)`
	for option, want := range map[string]string{"--other": "0 3", "--batch": "3 3"} {
		launch{prefix: []string{testenv.Program(t, "chrt"), option, "0"}}.start(t, "-n", "2", "sh", "-c", policies).
			exits(0).printedLines(want, want)
	}
}
