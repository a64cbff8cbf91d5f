package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testhosts"
)

// BenchmarkManyHosts all-reduces 1 MiB between hosts of one instance that are 1 ms apart. It
// reports what a host in the middle then holds, in its agent and its instance together.
func BenchmarkManyHosts(b *testing.B) {
	for _, hosts := range []int{16, 32, 64} {
		b.Run(strconv.Itoa(hosts), func(b *testing.B) {
			cluster := testhosts.New(b, hosts)
			cluster.Delay(1)
			t := startTimer(b, cluster, hosts, "auto")
			for b.Loop() {
				t.measure("1024")
			}
			instance := t.pids(fmt.Sprint("RANK=", hosts/2+1))[0]
			var connections, kibibytes int
			for _, pid := range []int{instance, must.Get(strconv.Atoi(statFields(instance)[1]))} {
				for _, fd := range must.Get(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))) {
					if target, _ := os.Readlink(fd); strings.HasPrefix(target, "socket:") {
						connections++
					}
				}
				status := must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
				kibibytes += must.Get(strconv.Atoi(string(regexp.MustCompile(`RssAnon:\s+(\d+)`).FindSubmatch(status)[1])))
			}
			t.input.Close()
			t.exits(0)
			b.ReportMetric(median(t.milliseconds["1024"]), "ms/allreduce")
			b.ReportMetric(float64(connections), "sockets")
			b.ReportMetric(float64(kibibytes)/1024, "MiB")
		})
	}
}
