package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

// saveMoments are the states of the newest checkpoint, or of the oldest, that a kill may meet.
func saveMoments(j *job) []func() bool {
	newestHas := func(present, absent string) func() bool {
		return func() bool {
			dirs := j.checkpointFiles("")
			if len(dirs) < 2 {
				return false
			}
			have, _ := filepath.Glob(filepath.Join(dirs[len(dirs)-1], present))
			lack, _ := filepath.Glob(filepath.Join(dirs[len(dirs)-1], absent))
			return len(have) > 0 && len(lack) == 0
		}
	}
	return []func() bool{
		newestHas("", "part-0001*"),
		newestHas("part-0001*", "manifest.json"),
		newestHas("manifest.json.*", "manifest.json"),
		newestHas("manifest.json", "nothing"), // committed, with the older one not yet removed
		func() bool {
			dirs, manifests := j.checkpointFiles(""), j.checkpointFiles("manifest.json")
			return len(manifests) > 0 && len(dirs) > 0 && dirs[0] < filepath.Dir(manifests[0]) // half removed
		},
	}
}

func TestKillDuringSavesNeverLosesTheLastCheckpoint(t *testing.T) {
	manyJobs(t)
	testenv.Linux(t)
	tr, at := trialOf(250), launch{dir: t.TempDir()}
	args := tr.args([]string{"-n", "2"}, "--set", "checkpoint={every_steps: 1, keep: 1}", "--resume")
	for moment := range 5 {
		j := at.start(t, args...)
		j.prints("^training mlp")
		j.catches(saveMoments(j)[moment])
		// The launcher writes the folder, so its death stops a save at that very point.
		_ = j.cmd.Process.Kill()
		j.wait()
		j.leavesNothing()
		if moment > 0 && !strings.Contains(j.stderr.String(), "resuming from out/checkpoints/step-") {
			t.Errorf("the kill before start %d left no checkpoint", moment)
		}
	}
	last := at.start(t, append(args, "--set", "checkpoint.every_steps=0")...)
	tr.endsAsUnbroken(last)
	last.prints("^resuming from out/checkpoints/step-")
}

func flipByte(t *testing.T, path string) {
	t.Helper()
	content := []byte(readFile(t, path))
	content[len(content)*2/3] ^= 1
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestDamagedCheckpointsAreSkipped(t *testing.T) {
	manyJobs(t)
	tr, at := trial{30}, launch{dir: t.TempDir()}
	args := tr.args([]string{"-n", "3"}, "--set", "checkpoint.every_steps=10")
	first := at.start(t, args...).exits(0)
	at.start(t, args...).exits(2).prints("out already holds a run.*--resume")

	flipByte(t, first.checkpointFiles("part-0002.safetensors")[2])
	flipByte(t, first.checkpointFiles("manifest.json")[1])
	at.start(t, "inspect", "out/checkpoints/step-00000030").exits(2).prints("part-0002.*damaged|damaged.*part-0002")
	second := at.start(t, "-n", "2", "train", "--resume", "--out", "out")
	tr.endsAsUnbroken(second)
	second.prints(`^skipping .*step-00000030: .*\nskipping .*step-00000020: .*\nresuming from out/checkpoints/step-00000010`)

	for _, part := range second.checkpointFiles("part-0000.safetensors") {
		flipByte(t, part)
	}
	at.start(t, "train", "--resume", "--out", "out").exits(2).prints("no checkpoint can be loaded")
}

func TestFullDiskKeepsTheLastCheckpoint(t *testing.T) {
	manyJobs(t)
	testenv.Root(t)
	tr, at := trial{100}, launch{dir: t.TempDir()}
	// The disk is mounted in a namespace that ends with the job, and copied out before it does.
	small := at
	small.prefix = []string{testenv.Program(t, "unshare"), "--mount", "sh", "-c",
		`mkdir out && mount -t tmpfs -o size=256k disk out || exit 9; "$@"; code=$?; cp -r out kept; exit $code`, "sh"}
	args := tr.args([]string{"-n", "2"}, "--set", "checkpoint={every_steps: 5, keep: 100}")
	small.start(t, args...).exits(1).prints("no space left on device")
	if err := syscall.Rename(filepath.Join(at.dir, "kept"), filepath.Join(at.dir, "out")); err != nil {
		t.Fatal(err)
	}
	j := at.start(t, append(args, "--resume")...)
	tr.endsAsUnbroken(j)
	if j.prints("^resuming from out/checkpoints/step-"); strings.Contains(j.stderr.String(), "skipping") {
		t.Error("the full disk left a damaged checkpoint")
	}
}

func TestTwoJobsCannotShareAFolder(t *testing.T) {
	at := launch{dir: t.TempDir()}
	args := trial{1 << 30}.args(nil, "--resume")
	first := at.start(t, args...)
	first.prints("^training mlp")
	at.start(t, args...).exits(2).prints("another job")
	steps := first.stepsOnRecord()
	first.until("more steps", func() bool { return first.stepsOnRecord() > steps })
}
