package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/testenv"
	"github.com/polaunch/polaunch/internal/testhosts"
)

// BenchmarkTrainOn256Instances times a whole short run on one host.
func BenchmarkTrainOn256Instances(b *testing.B) {
	binary(b)
	for b.Loop() {
		j := run(b, "-n", "256", "train", "--set", "global_batch=256", "--set", "steps=3", "--out", "run")
		if s := readSummary(b, filepath.Join(j.dir, "run")); s.Instances != 256 || s.Restarts != 0 {
			b.Errorf("got %+v", s)
		}
	}
}

// BenchmarkTrainOn32Hosts times a whole short run over ssh.
func BenchmarkTrainOn32Hosts(b *testing.B) {
	cluster := testhosts.New(b, 32)
	binary(b)
	for b.Loop() {
		j := launch{prefix: cluster.Prefix()}.start(b, append(cluster.Flags(), "-n", "32", "train", "--set", "steps=5", "--out", "run")...).exits(0)
		if s := readSummary(b, filepath.Join(j.dir, "run")); s.Hosts != 32 || s.Restarts != 0 {
			b.Errorf("got %+v", s)
		}
	}
}

// BenchmarkScale reports how start-up and memory grow with the number of instances, for
// a small program that waits after its first step, and for the trainer at work.
func BenchmarkScale(b *testing.B) {
	testenv.Linux(b)
	stepper := build(b, "e2e/testdata/stepper")
	binary(b)
	for _, n := range []int{16, 80, 160, 256} {
		b.Run(fmt.Sprint("idle/", n), func(b *testing.B) {
			for b.Loop() {
				j := startAndMeasure(b, n, "^holding", stepper, "-do", "hold", "-at", "1")
				j.releaseHold()
				j.exits(0)
			}
		})
		b.Run(fmt.Sprint("train/", n), func(b *testing.B) {
			for b.Loop() {
				j := startAndMeasure(b, n, "^step ", "train", "--set", fmt.Sprint("global_batch=", n), "--set", "steps=1000000")
				j.signal(syscall.SIGTERM)
				j.exits(128 + int(syscall.SIGTERM))
			}
		})
	}
}

// startAndMeasure starts n instances, and reports time and memory once the job prints firstStep.
func startAndMeasure(b *testing.B, n int, firstStep string, program ...string) *job {
	began := time.Now()
	j := launch{}.start(b, append([]string{"-n", fmt.Sprint(n)}, program...)...)
	j.prints(firstStep)
	b.ReportMetric(time.Since(began).Seconds(), "s-to-first-step")
	b.ReportMetric(ownMiB(j.cmd.Process.Pid), "launcher-MiB")
	b.ReportMetric(ownMiB(j.ancestor(0, 1)), "agent-MiB")
	var largest float64
	for _, pid := range j.pids(fmt.Sprint("WORLD_SIZE=", n)) {
		largest = max(largest, ownMiB(pid))
	}
	b.ReportMetric(largest, "largest-instance-MiB")
	return j
}

// ownMiB is the memory that a process shares with no other.
func ownMiB(pid int) float64 {
	match := regexp.MustCompile(`RssAnon:\s*(\d+)`).FindStringSubmatch(procStrings(pid, "status")[0])
	kib, _ := strconv.ParseFloat(match[1], 64)
	return kib / 1024
}
