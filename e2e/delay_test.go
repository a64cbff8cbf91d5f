package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/testhosts"
)

var delaySizes = flag.String("delay.sizes", "1,8,16,32,64,128,256,1024,4096,16384", "BenchmarkDistantHosts's sizes, in KiB")

// BenchmarkDistantHosts prints the time of an all-reduce with each canonical algorithm,
// between hosts that are 1 ms apart. It reports auto's time over the best of the others,
// at the size where that is highest. With -benchtime 3x, a time is the least of three jobs.
func BenchmarkDistantHosts(b *testing.B) {
	sizes := strings.Split(*delaySizes, ",")
	for _, hosts := range []int{2, 4, 8} {
		for _, each := range []int{1, 2} {
			b.Run(fmt.Sprintf("%dx%d", hosts, each), func(b *testing.B) {
				cluster := testhosts.New(b, hosts)
				cluster.Delay(1)
				auto, fullmesh, pairwise := timings{}, timings{}, timings{}
				for b.Loop() {
					auto.measure(b, cluster, hosts*each, "auto", sizes)
					fullmesh.measure(b, cluster, hosts*each, "fullmesh", sizes)
					pairwise.measure(b, cluster, hosts*each, "pairwise", sizes)
				}
				var worst float64
				fmt.Printf("%8s %10s %10s %10s %10s  %s\n", "KiB", "auto (ms)", "fullmesh", "pairwise", "auto/best", "auto's choice")
				for _, size := range sizes {
					a, f, p := auto[size], fullmesh[size], pairwise[size]
					ratio := a.milliseconds / min(f.milliseconds, p.milliseconds)
					fmt.Printf("%8s %10.2f %10.2f %10.2f %10.2f  %s\n", size, a.milliseconds, f.milliseconds, p.milliseconds, ratio, a.schedule)
					worst = max(worst, ratio)
				}
				b.ReportMetric(worst, "auto/best")
				b.ReportMetric(cluster.Hosts[0].RoundTrip(cluster.Hosts[1]).Seconds()*1e3, "ms-round-trip")
			})
		}
	}
}

// timings has one algorithm's fastest call so far, for each size.
type timings map[string]timing

type timing struct {
	milliseconds float64
	schedule     string
}

func (fastest timings) measure(b *testing.B, cluster *testhosts.Cluster, instances int, algorithm string, sizes []string) {
	program := []string{"-n", fmt.Sprint(instances), "--algo", algorithm, build(b, "e2e/testdata/timer")}
	j := launch{prefix: cluster.Prefix()}.start(b, slices.Concat(cluster.Flags(), program, sizes)...).exits(0)
	lines := strings.NewReader(j.stdout.String())
	for _, size := range sizes {
		var got timing
		if _, err := fmt.Fscanln(lines, &got.milliseconds, &got.schedule); err != nil {
			b.Fatal(err)
		}
		if old, ok := fastest[size]; !ok || got.milliseconds < old.milliseconds {
			fastest[size] = got
		}
	}
}
