package remote

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

// exported is all that srun carries, in the clear, besides Slurm's own variables.
// The instances' environment follows under TLS.
var exported = []string{"PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "XDG_CACHE_HOME", "LD_LIBRARY_PATH", "KRB5CCNAME"}

// perTask matches the variables by which a batch script's limits for one task would reach
// srun. An agent is one task, but holds all of its node's instances.
var perTask = lazyregexp.New(`^(SLURM|SRUN)_((CPUS|GPUS|TRES)_PER_(TASK|GPU)|NTASKS_PER_(GPU|CORE|SOCKET|TRES)|GPUS|(CPU|GPU|MEM|TRES)_BIND\w*|EXACT|EXCLUSIVE)=`)

// Srun starts an agent as a step of the Slurm allocation, with all of the node's share of it.
func (r *Remote) Srun(ctx context.Context, host hosts.Host) (*Conn, error) {
	set := slices.DeleteFunc(slices.Clone(exported), func(name string) bool { return os.Getenv(name) == "" })
	cmd := exec.Command("srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--nodelist="+host.Name, "--job-name=polaunch",
		"--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--export="+strings.Join(set, ","), "--quiet",
		"sh", "-c", script("srun"))
	cmd.Env = slices.DeleteFunc(os.Environ(), perTask().MatchString)
	return r.open(ctx, cmd, false, control.AnswerTimeout)
}
