package e2e

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/testenv"
)

// BenchmarkFashionMNISTMemory reports the most memory that a whole job of 16 instances
// holds on its way through an epoch and an evaluation, counting shared pages once.
func BenchmarkFashionMNISTMemory(b *testing.B) {
	testenv.Linux(b)
	testenv.File(b, "/usr/share/datasets/fashion-mnist")
	proportional := regexp.MustCompile(`(?m)^Pss: +(\d+) kB`)
	var most int
	for b.Loop() {
		j := launch{}.start(b, "-n", "16", "train", "--config", repo("configs/fashion-mnist.yaml"), "--set", "epochs=1")
		for ; !j.hasEnded(); time.Sleep(200 * time.Millisecond) {
			var total int
			for _, pid := range j.pids() {
				if match := proportional.FindStringSubmatch(procStrings(pid, "smaps_rollup")[0]); match != nil {
					size, _ := strconv.Atoi(match[1])
					total += size
				}
			}
			most = max(most, total)
		}
		j.exits(0)
	}
	b.ReportMetric(float64(most)/1024, "MiB")
}
