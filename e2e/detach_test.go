package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/polaunch/polaunch/internal/testenv"
)

// user gives commands as one user, with a record and a folder of their own.
func user(t *testing.T) launch {
	testenv.Linux(t)
	return launch{dir: t.TempDir(), env: []string{"XDG_STATE_HOME=" + t.TempDir(), "TMPDIR=" + t.TempDir()}}
}

func TestADetachedJobIsFoundByItsName(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		me := user(t)
		script := "echo $RANK started; " + gate + "printf 'no line end'; [ $RANK = 0 ] || { echo bad shard >&2; exit 5; }"
		j := s.start(me, "--detach", "--name", "long", "-n", "2", "-x", "KEY=sesame", "sh", "-c", script, "--api-key", "sesame").exits(0)
		id := strings.TrimSpace(j.stdout.String())
		me.start(t, "status").exits(0).prints(`^` + id + ` +long `)
		me.start(t, "--detach", "--name", "long", "true").exits(2).endsWith("long is in use", id)

		following, waiting := me.start(t, "logs", "long", "--follow"), me.start(t, "wait", id[:6])
		following.printsTimes(2, "started")
		j.openGate()
		waiting.exits(5).endsWith("instance 1", "bad shard")
		following.exits(0).endsWith("instance 1", "bad shard")
		me.start(t, "logs", "long", "--instance", "1").exits(0).printedLines("1 started", "no line end")
		me.start(t, "status", "--all").exits(0).prints(`^` + id + ` +long .* 5 .*exited with code 5$`)
		me.start(t, "wait", "long").exits(5)

		_ = filepath.Walk(strings.TrimPrefix(me.env[0], "XDG_STATE_HOME=")+"/polaunch", func(path string, info fs.FileInfo, _ error) error {
			if text, _ := os.ReadFile(path); info.Mode().Perm()&0o077 != 0 || strings.Contains(string(text), "sesame") {
				t.Errorf("%s has the mode %v, or a secret", path, info.Mode())
			}
			return nil
		})
	})
}

func TestDetachStillReportsAFailedStart(t *testing.T) {
	me := user(t)
	me.start(t, "--detach", "./missing").exits(2).endsWith("does not exist")
	me.start(t, "--detach", "-H", "far", "--ssh-command", "false", "true").exits(1).endsWith("host far")
	me.start(t, "--detach", "train", "--set", "data.train=missing.csv").exits(2).endsWith("missing.csv")
}

func TestADetachedJobSurvivesItsLoginAndStopsWhole(t *testing.T) {
	me, cluster := user(t), newCluster(t, 1)
	login := me
	login.prefix = append(cluster.Prefix(), "sh", "-c", cluster.SSHCommand()+` -tt host1 "cd $PWD; `+strings.Join(me.env, " ")+` $*"`, "sh")
	script := writeFile(t, "job.sh", "trap 'echo saved; exit' TERM\n"+idle)
	login.start(t, "--detach", "--name", "a", "-n", "2", "sh", script).exits(0)
	following := me.start(t, "logs", "a", "--follow").printsTimes(2, "ready")
	me.start(t, "stop", "a").exits(2).endsWith("on host1")
	if login.start(t, "stop", "a").exits(0); len(cluster.Hosts[0].Processes()) > 1 { // the launcher may be on its way out
		t.Errorf("stop has left %v", cluster.Hosts[0].Processes())
	}
	following.exits(0).printsTimes(2, "saved")
	me.start(t, "wait", "a").exits(143)
}

func TestStopEndsASuspendedJob(t *testing.T) {
	me := user(t)
	j := me.start(t, "--name", "a", "sh", "-c", idle).printsTimes(1, "ready")
	j.signal(syscall.SIGTSTP)
	j.until("stopping", func() bool {
		return strings.Contains(readFile(t, fmt.Sprintf("/proc/%d/stat", j.cmd.Process.Pid)), ") T ")
	})
	me.start(t, "stop", "a").exits(0)
	j.exits(143)
}

func TestAKilledLauncherIsOnRecord(t *testing.T) {
	me := user(t)
	j := me.start(t, "--name", "a", "sh", "-c", idle).printsTimes(1, "ready")
	waiting := me.start(t, "wait", "a")
	j.signal(os.Kill)
	waiting.exits(1).endsWith("launcher was killed")
}

func TestSyncNeedsNoSharedFiles(t *testing.T) {
	cluster, me := newCluster(t, 2), user(t)
	me.env = append(me.env, "XDG_CACHE_HOME="+t.TempDir())
	s, write := site{t: t, cluster: cluster}, func(name, text string) {
		if err := os.WriteFile(filepath.Join(me.dir, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	cluster.Hide(me.dir)
	wait := filepath.Join(t.TempDir(), "gate")
	write("run.sh", "#!/bin/sh\necho ready; until [ -e "+wait+" ]; do sleep 0.05; done; echo $(cat value) $(ls); echo mine >result")
	write("value", "1")
	write(".gitignore", "*.log")
	write("big.log", "ignored")
	j := s.start(me, "--sync", ".", "./run.sh").printsTimes(2, "ready")
	write("value", "2")
	_ = os.WriteFile(wait, nil, 0o600)
	j.exits(0).printedLines("ready", "ready", "1 run.sh value", "1 run.sh value")
	first := j.prints(`host1 runs in (\S+) \(3 files sent`)[1]

	j = s.start(me, "--sync", ".", filepath.Join(me.dir, "run.sh")).exits(0)
	j.printsTimes(2, "2 run.sh value").prints(`host1 runs in \S+ \(1 file sent`)
	if left, _ := os.ReadDir(first); len(left) != 1 || left[0].Name() != "result" {
		t.Errorf("the first copy is left with %v", left)
	}

	write("table.csv", "x,y\n"+strings.Repeat("1,a\n2,b\n", 20))
	s.start(me, "--sync", ".", "train", "--set", "data.train=table.csv", "--set", "steps=2").trained()
}

func TestPathsLeadIntoTheCopyOnlyForCode(t *testing.T) {
	me := user(t)
	top, _ := filepath.EvalSymlinks(me.dir)
	link := func(target string) *fstest.MapFile {
		return &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
	}
	err := os.CopyFS(top, fstest.MapFS{
		"data/shard": {Data: []byte("shard\n")}, "other": link("code"), "code/.gitignore": {Data: []byte("runs\n")}, "code/runs/old": {},
		"code/lib/value": {Data: []byte("first\n")}, "code/lib/data": link("../../data"), "code/lib/alias": link(top + "/code/lib/value"),
	})
	if err != nil {
		t.Fatal(err)
	}
	lib := top + "/code/lib"
	me.dir, me.env = top+"/other/lib", append(me.env, "XDG_CACHE_HOME="+t.TempDir(), "PYTHONPATH=/opt:"+lib, "PWD="+top+"/other/lib")
	script := "echo edited >" + lib + "/value; cat data/shard value alias ${PYTHONPATH#*:}/value ${1#*=}; echo $2"
	me.start(t, "--sync", top+"/code", "sh", "-c", script, "sh", "--config="+lib+"/value", lib).exits(0).
		printedLines("shard", "first", "first", "first", "first", lib)
	me.start(t, "--sync", "..", "-wdir", top+"/data", "true").exits(2).endsWith("outside the folder")
	me.start(t, "--sync", "..", "-wdir", "../runs", "true").exits(2).endsWith("an ignore file leaves")
}

// BenchmarkSecondSync reports what --sync adds to a start when the host has all of 10,000 files already.
func BenchmarkSecondSync(b *testing.B) {
	l := launch{dir: b.TempDir(), env: []string{"XDG_CACHE_HOME=" + b.TempDir()}}
	for i := range 10_000 {
		name := filepath.Join(l.dir, fmt.Sprint(i/100), fmt.Sprint(i, ".py"))
		_, _ = os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, bytes.Repeat([]byte(name), 40), 0o644)
	}
	timed := func(args ...string) time.Duration {
		began := time.Now()
		l.start(b, append(args, "true")...).exits(0)
		return time.Since(began)
	}
	timed("--sync", ".")
	var added time.Duration
	for b.Loop() {
		added += timed("--sync", ".") - timed()
	}
	b.ReportMetric(added.Seconds()/float64(b.N), "s-added")
}
