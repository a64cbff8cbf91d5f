package e2e

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testhosts"
)

var delaySizes = flag.String("delay.sizes", "1,8,16,32,64,128,256,1024,4096,16384", "BenchmarkDistantHosts's sizes, in KiB")

// BenchmarkDistantHosts prints the time of an all-reduce with each canonical algorithm,
// between hosts that are 1 ms apart. It reports auto's time over the best of the others,
// at the size where that is highest.
//
// The links are programs, whose speed drifts with the machine's. So the algorithms take
// turns at each size, and a ratio is the median of the rounds' ratios. An iteration has three
// rounds of each size, or a second's worth if that is more.
func BenchmarkDistantHosts(b *testing.B) {
	for _, hosts := range []int{2, 4, 8} {
		for _, each := range []int{1, 2} {
			b.Run(fmt.Sprintf("%dx%d", hosts, each), func(b *testing.B) { compareAlgorithms(b, hosts, each) })
		}
	}
}

func compareAlgorithms(b *testing.B, hosts, each int) {
	cluster := testhosts.New(b, hosts)
	cluster.Delay(1)
	var timers []*timer
	for _, algorithm := range []string{"auto", "fullmesh", "pairwise"} {
		timers = append(timers, startTimer(b, cluster, hosts*each, algorithm))
	}
	sizes := strings.Split(*delaySizes, ",")
	for b.Loop() {
		for _, size := range sizes {
			for start := time.Now(); time.Since(start) < time.Second; {
				takeTurns(timers, size)
			}
		}
	}
	auto, fullmesh, pairwise := timers[0], timers[1], timers[2]
	var worst float64
	fmt.Printf("%8s %10s %10s %10s %10s  %s\n", "KiB", "auto (ms)", "fullmesh", "pairwise", "auto/best", "auto's choice")
	for _, size := range sizes {
		a, f, p := auto.milliseconds[size], fullmesh.milliseconds[size], pairwise.milliseconds[size]
		ratio := max(medianRatio(a, f), medianRatio(a, p))
		fmt.Printf("%8s %10.2f %10.2f %10.2f %10.2f  %s\n", size, median(a), median(f), median(p), ratio, auto.schedules[size])
		worst = max(worst, ratio)
	}
	for _, t := range timers {
		t.input.Close()
		t.exits(0)
	}
	b.ReportMetric(worst, "auto/best")
	b.ReportMetric(cluster.Hosts[0].RoundTrip(cluster.Hosts[1]).Seconds()*1e3, "ms-round-trip")
}

// takeTurns runs rounds until each timer has gone first.
func takeTurns(timers []*timer, size string) {
	for first := range timers {
		for i := range timers {
			timers[(first+i)%len(timers)].measure(size)
		}
	}
}

// A timer is a job of testdata/timer, and what it has measured at each size.
type timer struct {
	*job
	input        io.WriteCloser
	milliseconds map[string][]float64 // by round
	schedules    map[string]string
}

func startTimer(b *testing.B, cluster *testhosts.Cluster, instances int, algorithm string) *timer {
	stdin, input, err := os.Pipe()
	if err != nil {
		b.Fatal(err)
	}
	defer stdin.Close()
	args := append(cluster.Flags(), "-n", fmt.Sprint(instances), "--algo", algorithm, build(b, "e2e/testdata/timer"))
	j := launch{prefix: cluster.Prefix(), stdin: stdin}.start(b, args...)
	return &timer{j, input, map[string][]float64{}, map[string]string{}}
}

func (t *timer) measure(size string) {
	before := len(t.stdout.String())
	must.Get(fmt.Fprintln(t.input, size))
	t.until("a time", func() bool { return strings.HasSuffix(t.stdout.String()[before:], "\n") })
	var milliseconds float64
	var schedule string
	must.Get(fmt.Sscanln(t.stdout.String()[before:], &milliseconds, &schedule))
	t.milliseconds[size], t.schedules[size] = append(t.milliseconds[size], milliseconds), schedule
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func medianRatio(a, b []float64) float64 {
	ratios := make([]float64, len(a))
	for i := range ratios {
		ratios[i] = a[i] / b[i]
	}
	return median(ratios)
}
