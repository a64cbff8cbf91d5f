// Timer times an all-reduce of each size, in KiB, that its arguments give. Unlike
// polaunch bench it makes only as many calls as fit a short time, which suits a slow
// network. For each size it prints the milliseconds for one call, and the algorithm.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/launcher/instance"
)

const (
	batchSeconds = 0.04
	sizeSeconds  = 0.3
	leastBatches = 3
)

func main() {
	in := must.Get(instance.Join(context.Background()))
	defer in.Close()
	g := in.Group(0)
	for _, kib := range os.Args[1:] {
		data := must.Get(collective.Alloc[float32](g, must.Get(strconv.Atoi(kib))<<8))
		seconds, algorithm := batch(g, data, 1) // it also makes the connections
		var times []float64
		for spent := 0.0; spent < sizeSeconds || len(times) < leastBatches; {
			calls := 1 + int(batchSeconds/seconds)
			seconds, _ = batch(g, data, calls)
			times, spent = append(times, seconds), spent+seconds*float64(calls)
		}
		if slices.Sort(times); g.Rank() == 0 {
			fmt.Println(times[len(times)/2]*1e3, algorithm)
		}
		collective.Free(g, data)
	}
}

// batch returns the slowest rank's time for each of so many calls. All ranks
// leave it together, and with the same answer.
func batch(g *collective.Group, data []float32, calls int) (seconds float64, algorithm string) {
	began := time.Now()
	for range calls {
		allReduce(g, data, collective.Sum)
	}
	slowest := []float64{time.Since(began).Seconds() / float64(calls)}
	algorithm = g.Algorithm()
	allReduce(g, slowest, collective.Max)
	return slowest[0], algorithm
}

func allReduce[T collective.Element](g *collective.Group, data []T, op collective.Reduction) {
	if err := collective.AllReduce(context.Background(), g, data, op); err != nil {
		panic(err)
	}
}
