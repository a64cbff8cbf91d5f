package e2e

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

// inSlurm runs polaunch under one of Slurm's commands, on a private cluster of three nodes.
func inSlurm(t *testing.T, command ...string) launch {
	if testing.Short() {
		t.Skip("starts a Slurm cluster")
	}
	testenv.Root(t)
	for _, program := range []string{"slurmctld", "slurmd", "munged", "ip"} {
		testenv.Program(t, program)
	}
	if exec.Command("unshare", "--net", "--pid", "--fork", "--mount-proc", "true").Run() != nil {
		testenv.Missing(t, "the right to make namespaces")
	}
	return launch{prefix: append([]string{repo("scripts/with-slurm")}, command...)}
}

func TestSlurmAllocationNeedsNoFlags(t *testing.T) {
	t.Parallel()
	inSlurm(t, "salloc", "--nodes", "3", "--ntasks", "5").
		start(t, "sh", "-c", "echo $RANK/$WORLD_SIZE $(uname -n) $SLURMD_NODENAME").exits(0).
		printedLines("0/5 node1 node1", "1/5 node1 node1", "2/5 node1 node1", "3/5 node2 node2", "4/5 node3 node3")
}

func TestSlurmReportsTheFirstCause(t *testing.T) {
	t.Parallel()
	inSlurm(t, "salloc", "--quiet", "--nodes", "3").
		start(t, "sh", "-c", "[ $RANK = 2 ] || exec sleep 600; echo bad shard >&2; exit 7").exits(7).endsWith("instance 2", "node3", "bad shard")
}

func TestSlurmSampleTrains(t *testing.T) {
	t.Parallel()
	l := inSlurm(t, "sh", "-c", `PATH=${0%/*}:$PATH; sbatch --output log "$1" && timeout 150 sh -c 'while squeue -h | grep -q .; do sleep 0.1; done'; cat log`)
	j := l.start(t, repo("configs/slurm.sbatch")).exits(0)
	if got := readSummary(t, j.dir+"/runs/slurm-1"); got.Hosts != 3 || got.Instances != 6 || got.TestAccuracy < 0.9 {
		t.Errorf("got %+v", got)
	}
}

func TestSrunStartsOnePolaunchOnEachNode(t *testing.T) {
	t.Parallel()
	l := inSlurm(t, "srun", "--nodes", "3")
	l.env = []string{"POLAUNCH_TOKEN=" + nodeToken}
	l.start(t, "--nnodes", "3", "--nproc-per-node", "2", "--rdzv-endpoint", "node1", build(t, "examples/pi")).
		exits(0).prints(`^pi is 3.141592654 \(hosts: 3, instances: 6`)
}

func TestSlurmsVariablesWithoutSrun(t *testing.T) {
	t.Parallel()
	l := launch{env: []string{"SLURM_JOB_NODELIST=node7", "SLURM_TASKS_PER_NODE=1", "PATH=" + t.TempDir()}}
	l.start(t, "--nproc-per-node", "2", "/bin/sh", "-c", "echo $RANK").exits(0).printedLines("0", "1")
}

func TestAgentsGetNeitherATasksLimitsNorTheEnvironmentFromSrun(t *testing.T) {
	t.Parallel()
	l := inSlurm(t, "salloc", "--nodes", "2", "--ntasks-per-node", "2", "--cpus-per-task", "2", "env", "SRUN_CPUS_PER_TASK=2", "SLURM_GPUS_PER_TASK=1", "KEY=sesame")
	l.start(t, "sh", "-c", "echo $SLURM_CPUS_ON_NODE $KEY $(grep -c sesame /proc/$PPID/environ)").exits(0).printedLines(slices.Repeat([]string{"4 sesame 0"}, 4)...)
}
