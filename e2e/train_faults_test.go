package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
	"github.com/polaunch/polaunch/internal/testhosts"
)

// hostLoss is one way to lose a host of three in the middle of a trial.
type hostLoss struct {
	victim  int
	returns bool // it is only cut off, and is plugged in again once the job has moved on
	spare   bool
}

func (l hostLoss) test(t *testing.T, afterStep int) {
	count, wantHosts := 3, 2
	if l.spare {
		count, wantHosts = 4, 3
	}
	cluster := testhosts.New(t, count)
	flags := append(cluster.Flags(1, 1, 1), "--hang-timeout", "2s", "--grace", "1s")
	if l.spare {
		flags = append(flags, "--spare-hosts", cluster.Hosts[3].Name)
	}
	tr, victim := trialOf(1000), cluster.Hosts[l.victim]
	j := launch{prefix: cluster.Prefix()}.start(t, tr.args(flags, "--set", "checkpoint.every_steps=0")...)
	// Steps go on record as a snapshot begins, so by the second time the first is complete.
	for range 2 {
		steps := max(afterStep, j.stepsOnRecord())
		j.until("more steps", func() bool { return j.stepsOnRecord() > steps })
	}
	if l.returns {
		victim.CutOff()
	} else {
		victim.PowerOff()
	}
	j.prints("^resuming from the snapshot after step")
	if l.returns {
		victim.Restore()
	}
	tr.endsAsUnbroken(j)
	if got := readSummary(t, filepath.Join(j.dir, "out")); got.Hosts != wantHosts || got.Restarts == 0 || !strings.Contains(j.stderr.String(), victim.Name) {
		t.Errorf("got %+v, or the lost host is not named", got)
	}
	victim.WaitIdle()
}

func TestTrainingSurvivesALostHost(t *testing.T) {
	if testing.Short() {
		t.Skip("starts seven test hosts")
	}
	t.Parallel()
	t.Run("the first is powered off", func(t *testing.T) { hostLoss{victim: 0}.test(t, 0) })
	t.Run("one returns after a spare took over", func(t *testing.T) { hostLoss{victim: 1, returns: true, spare: true}.test(t, 0) })
}

func TestResumeAfterTheLauncherDies(t *testing.T) {
	manyJobs(t)
	testenv.Linux(t)
	tr, at := trialOf(700), launch{dir: t.TempDir()}
	j := at.start(t, tr.args([]string{"-n", "2", "-H", "127.0.0.2,127.0.0.3"}, "--set", "checkpoint.every_steps=20")...)
	j.until("a checkpoint", func() bool { return len(j.checkpointFiles("manifest.json")) > 0 })
	j.signal(os.Kill)
	j.exits(-1).leavesNothing()
	j = at.start(t, "-n", "3", "train", "--resume", "--out", "out", "--set", "checkpoint.every_steps=0")
	tr.endsAsUnbroken(j)
	j.prints("^resuming from out/checkpoints/step-")
}
