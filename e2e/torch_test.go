package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/needs"
)

// trainsAgain kills the last rank of the DDP example, and expects a new attempt to go on from the checkpoint.
func trainsAgain(t *testing.T, s site, ranks int, flags ...string) {
	if testing.Short() {
		t.Skip("imports PyTorch")
	}
	l := launch{env: []string{"PYTHON_EXEC=" + needs.Python(t), "CUDA_VISIBLE_DEVICES="}}
	j := s.start(l, append(flags, "--max_restarts=1", repo("examples/ddp/train.py"), "--steps", "1000000", "--checkpoint", "fit.pt")...)
	j.prints(fmt.Sprintf(`^%d ranks on gloo, from step 0\n(?s:.*)^step 50 loss `, ranks))
	kill := func(attempt int) {
		for _, pid := range j.pids(fmt.Sprint("RANK=", ranks-1), fmt.Sprint("TORCHELASTIC_RESTART_COUNT=", attempt)) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	kill(0)
	j.prints(`from step [1-9]\d*\n(?s:.*)^step \d+ loss 0\.`)

	// Now the restarts are used up. Gloo fails in the other ranks, and they must not get the blame.
	kill(1)
	j.exits(137).endsWith(fmt.Sprint("instance ", ranks-1), s.lastHost(), "SIGKILL")
}

func TestPyTorchOnOneHost(t *testing.T) {
	needs.Linux(t)
	trainsAgain(t, site{t: t}, 2, "--standalone", "--nproc_per_node=2")
}

func TestPyTorchOnThreeHosts(t *testing.T) {
	trainsAgain(t, site{t, newCluster(t, 3)}, 3)
}
