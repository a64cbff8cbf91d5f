package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

func TestArgumentsArriveUntouched(t *testing.T) {
	args := []string{"-n", "3", "--help", "--", "--dry-run", "", " ", "a  b", `'"\`, "$HOME", "$(id)", "`id`", "*", "~", ";", "two\nlines", "é\xff"}
	// Each instance writes a file, since these bytes would not survive being split into lines.
	script := writeFile(t, "a script's name", "#!/bin/sh\nprintf '<%s>' \"$@\" \"$ODD\" \"$INHERITED\" >seen$RANK\n")
	odd := strings.Join(args, "=")
	want := "<" + strings.Join(append(args, odd, odd), "><") + ">"
	everywhere(t, func(t *testing.T, s site) {
		dir := subfolder(t, "it's a $dir")
		s.start(launch{dir: dir, env: []string{"INHERITED=" + odd}}, append([]string{"-n", "2", "-x", "ODD=" + odd, script}, args...)...).exits(0)
		for _, name := range []string{"seen0", "seen1"} {
			if got := readFile(t, filepath.Join(dir, name)); got != want {
				t.Errorf("%s:\n got %q\nwant %q", name, got, want)
			}
		}
	})
}

func TestEnvironmentGivesEachInstanceItsPlace(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		l := launch{env: []string{"CUDA_VISIBLE_DEVICES=4,5", "DISPLAY=:9", "RANK=77"}}
		j := s.start(l, "-n", "4", "--num-replicas", "8", "--instance-mpi-local-args", "2:-x ONLY=two", "sh", "-c",
			"echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $POPDIST_REPLICA_INDEX_OFFSET $CUDA_VISIBLE_DEVICES $DISPLAY $ONLY").exits(0)
		if s.cluster == nil {
			j.printedLines("0/4 0/4 0 0 4,5 :9", "1/4 1/4 0 2 4,5 :9", "2/4 2/4 0 4 4,5 :9 two", "3/4 3/4 0 6 4,5 :9")
		} else {
			j.printedLines("0/4 0/2 0 0 4,5", "1/4 1/2 0 2 4,5", "2/4 0/2 1 4 4,5 two", "3/4 1/2 1 6 4,5")
		}
	})
}

func TestNUMAPlacementStaysInsideTheInheritedSet(t *testing.T) {
	testenv.Linux(t)
	const allowed = "grep Cpus_allowed_list /proc/self/status"
	first := regexp.MustCompile(`\d+`).FindString(run(t, "sh", "-c", allowed).stdout.String())
	l := launch{prefix: []string{testenv.Program(t, "taskset"), "-c", first}}
	l.start(t, "-n", "2", "--numa-aware", "1", "sh", "-c", allowed).exits(0).
		printedLines("Cpus_allowed_list:\t"+first, "Cpus_allowed_list:\t"+first)

	if cores := run(t, "sh", "-c", "echo $OMP_NUM_THREADS").stdout.String(); cores != "1\n" && os.Getenv("OMP_NUM_THREADS") == "" {
		lines := strings.Split(run(t, "-n", "2", "--numa-aware", "sh", "-c", allowed).stdout.String(), "\n")
		if lines[0] == lines[1] {
			t.Errorf("both instances have %s", lines[0])
		}
	}
}

func TestRankTablePlacesInstances(t *testing.T) {
	testenv.Linux(t)
	table := writeFile(t, "ranks.json", `{"server_list": [
		{"server_id": "127.0.0.2", "device": [{"device_id": "6", "rank_id": "0"}, {"device_id": "7", "rank_id": "2"}]},
		{"server_id": "127.0.0.3", "device": [{"device_id": "3", "rank_id": "1"}]}]}`)
	run(t, "--rank-table", table, "--tag-output", "sh", "-c", `test -f "$RANK_TABLE_FILE" && echo $RANK_ID/$RANK_SIZE $ASCEND_DEVICE_ID`).
		printedLines("[127.0.0.2:0] 0/3 6", "[127.0.0.3:1] 1/3 3", "[127.0.0.2:2] 2/3 7")
	run(t, "--rank-table", table, build(t, "examples/pi")).prints(`^pi is 3.141592654 \(hosts: 2`)
}

// As in --hostfile <(scontrol show hostnames).
func TestHostfileMayBeAPipe(t *testing.T) {
	testenv.Linux(t)
	j := launch{stdin: strings.NewReader("127.0.0.2\n127.0.0.3\n")}.start(t, "--hostfile", "/dev/stdin", "train", "--set", "steps=1")
	if got := j.trained(); got.Hosts != 2 {
		t.Errorf("%d hosts, want 2", got.Hosts)
	}
}

func TestMissingScriptIsFoundBeforeAnythingStarts(t *testing.T) {
	l := launch{env: []string{"PYTHON_EXEC=" + writeFile(t, "python3", "#!/bin/sh\necho started\n")}}
	l.start(t, "--max-restarts", "2", "trian.py").exits(2).endsWith("localhost", "the script trian.py must exist")
	l.start(t, "-m", "package.py").exits(0).printedLines("started")
	l.start(t, writeFile(t, "train.py", "")).exits(0).printedLines("started")
}
