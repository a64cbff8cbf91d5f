package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/polaunch/polaunch/internal/testenv"
)

// withEachMPI builds testdata/mpi with each library whose prefix is in POLAUNCH_TEST_MPI, or else with the system's.
func withEachMPI(t *testing.T, test func(t *testing.T, prefix, program string)) {
	if testing.Short() {
		t.Skip("builds MPI programs")
	}
	testenv.Linux(t)
	for _, prefix := range filepath.SplitList(cmp.Or(os.Getenv("POLAUNCH_TEST_MPI"), "/usr")) {
		t.Run(filepath.Base(prefix), func(t *testing.T) {
			program := filepath.Join(t.TempDir(), "ranks")
			cc := exec.Command(testenv.File(t, prefix+"/bin/mpicc"), "-Wl,-rpath,"+prefix+"/lib", "-o", program, repo("e2e/testdata/mpi/ranks.c"))
			cc.Env = append(cc.Environ(), "OMPI_CC=gcc", "MPICH_CC=gcc")
			if out, err := cc.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			test(t, prefix, program)
		})
	}
}

// isolated runs a job with no network but loopback, and lists what it leaves in /dev/shm and its temporary folder.
func isolated(t *testing.T) launch {
	testenv.Root(t)
	return launch{env: []string{"TMPDIR=/dev/shm"}, prefix: []string{"unshare", "--net", "--mount", "sh", "-c",
		`ip link set lo up; mount -t tmpfs none /dev/shm; "$@"; code=$?; ls /dev/shm | grep -v '^polaunch-0$' | sed 's/^/left /'; exit $code`, "sh"}}
}

func TestMPIProgramsFormOneWorld(t *testing.T) {
	t.Parallel()
	withEachMPI(t, func(t *testing.T, prefix, program string) {
		isolated(t).start(t, "-n", "1", program, ":", "-n", "2", program).exits(0).
			printedLines("0/3 sum 3, 3 here, app 0", "1/3 sum 3, 3 here, app 1", "2/3 sum 3, 3 here, app 1")

		cluster := newCluster(t, 2)
		site{t: t, cluster: cluster}.start(launch{}, "-n", "3", "--map-by", "node", program).exits(0).
			printedLines("0/3 sum 3, 2 here, app 0", "1/3 sum 3, 1 here, app 0", "2/3 sum 3, 2 here, app 0")
		if prefix != "/usr" {
			site{t, cluster, true}.start(launch{}, "-n", "2", prefix+"/bin/python", "-c", `import os; from mpi4py import MPI; os.write(1, b"%d\n" % MPI.COMM_WORLD.allreduce(1))`).
				exits(0).printedLines("2", "2")
		}
	})
}

func TestMPIFailuresAreNamedAndLeaveNothing(t *testing.T) {
	t.Parallel()
	withEachMPI(t, func(t *testing.T, _, program string) {
		for fault, c := range map[string]struct {
			code  int
			cause string
		}{
			"abort":    {7, "instance 1 on localhost called MPI_Abort with code 7"},
			"abort256": {1, "instance 1 on localhost called MPI_Abort with code 256"},
			"leave":    {1, "instance 1 on localhost exited without calling MPI_Finalize"},
			"die":      {137, "instance 1 on localhost was killed by SIGKILL"},
		} {
			j := isolated(t).start(t, "-n", "2", program, fault).exits(c.code).printsTimes(1, "last words")
			if j.endsWith(c.cause); strings.Contains(j.stdout.String(), "left ") {
				t.Errorf("%s leaves files", fault)
			}
		}
		isolated(t).start(t, "-n", "1", program, ":", "-n", "1", "true").exits(1).endsWith("instance 1 exited without calling MPI_Init")
		isolated(t).start(t, "-n", "2", program, "spawn").prints("uses MPI_Comm_spawn, which polaunch does not support")
		isolated(t).start(t, "-n", "2", "--max-restarts", "1", program, "die").exits(0).printedLines("last words", "0/2 sum 1, 2 here, app 0", "1/2 sum 1, 2 here, app 0")
		isolated(t).start(t, "-n", "2", "--mpi", "none", program).exits(0).printsTimes(2, "0/1 sum 0")
	})
}

func TestOpenMPIsOwnFilesChooseItsNetwork(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	for file, variable := range map[string]string{".openmpi/mca-params.conf": "HOME=%s", "etc/openmpi-mca-params.conf": "LD_LIBRARY_PATH=%s/lib"} {
		for text, want := range map[string]string{"# btl_tcp_if_exclude = docker0\n": "network lo", "btl_tcp_if_exclude = docker0\n": "network"} {
			dir := t.TempDir()
			if err := os.CopyFS(dir, fstest.MapFS{file: {Data: []byte(text)}}); err != nil {
				t.Fatal(err)
			}
			run(t, "-x", fmt.Sprintf(variable, dir), "sh", "-c", "echo network $OMPI_MCA_btl_tcp_if_include").printedLines(want)
		}
	}
}

func TestOpenMPIYieldsOnlyWhenRanksOutnumberCores(t *testing.T) {
	t.Parallel()
	withEachMPI(t, func(t *testing.T, _, program string) {
		for ranks, want := range map[string]string{"1": "spins", "2": "yields"} {
			l := isolated(t)
			l.prefix = append(l.prefix, "taskset", "-c", "0")
			l.start(t, "-n", ranks, program, "yield").exits(0).prints(want + "|not Open MPI")
		}
	})
}

func TestMPIRanksShareOneScanOfTheMachine(t *testing.T) {
	t.Parallel()
	withEachMPI(t, func(t *testing.T, prefix, program string) {
		if prefix == "/usr" {
			t.Skip("the system's library may come without lstopo")
		}
		j := isolated(t).start(t, "-n", "2", "-x", "HWLOC_COMPONENTS_VERBOSE=1", program).exits(0)
		if said := j.stderr.String(); !strings.Contains(said, "components: xml") || strings.Contains(said, "components: linux") {
			t.Error("a rank scans the machine itself")
		}
	})
}

func TestMPIUnderSlurm(t *testing.T) {
	t.Parallel()
	withEachMPI(t, func(t *testing.T, _, program string) {
		l := inSlurm(t, "salloc", "--nodes", "2")
		l.env = []string{"PMI_RANK=7", "PMIX_SERVER_URI4=the-agents"}
		l.start(t, program).exits(0).printedLines("0/2 sum 1, 1 here, app 0", "1/2 sum 1, 1 here, app 0")
	})
}

func TestMPIRunsLinesRun(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	const say = "echo $A $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $MPI_LOCALRANKID/$OMPI_COMM_WORLD_LOCAL_SIZE $OMPI_MCA_btl $(basename $(pwd))"
	for line, want := range map[string][]string{
		"-np 2 -H localhost:4 -bind-to none -map-by slot -x A=1 -x PATH -mca pml ob1 -mca btl ^openib": {"1 0/2 0/2 ^openib etc", "1 1/2 1/2 ^openib etc"},
		"-n 2 -ppn 4 -genv A 1":                               {"1 0/2 0/2 etc", "1 1/2 1/2 etc"},
		"-H 127.0.0.2,127.0.0.3 --map-by ppr:1:node -env A 2": {"2 0/2 0/1 etc", "2 1/2 0/1 etc"},
		"-n 2 -H localhost:1 --oversubscribe":                 {"0/2 0/2 etc", "1/2 1/2 etc"},
		"--mpi none --mca btl self -N 1":                      {"/ / self etc"},
	} {
		run(t, append(strings.Fields(line), "-wdir", "/etc", "sh", "-c", say)...).printedLines(want...)
	}
	run(t, "-n", "2", "--mpi-global-args", "--mca a -1", "--instance-mpi-local-args", "1:--mca b 2", "sh", "-c", "echo $RANK $OMPI_MCA_a $OMPI_MCA_b").printedLines("0 -1", "1 -1 2")
	run(t, strings.Fields("-n 1 -genv A 1 -x A=1 printenv A : -n 1 printenv A")...).printedLines("1", "1")
	launch{}.start(t, strings.Fields("-n 1 echo a : --prefix /opt -n 1 echo b")...).exits(2).endsWith("unknown flag --prefix")
	run(t, "-bind-to", "core", "--report-bindings", "true").prints(`instance 0 on localhost is bound to CPUs? \d`)
	for _, line := range []string{"-map-by slot:PE=2", "-bind-to hwthread", "-rank-by core", "-mca rmaps_base_mapping_policy node", "--mpi-global-args --rankfile=x"} {
		launch{}.start(t, append(strings.Fields(line), "true")...).exits(2).endsWith(strings.Fields(line)[0])
	}
}
