// Timer times an all-reduce for each size, in KiB, that it reads from its input, and
// prints the milliseconds for one call, and the algorithm. Unlike polaunch bench it makes
// only as many calls as fit a short time, which suits a slow network, and it rests between
// sizes, so that several jobs can take turns.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/launcher/instance"
)

const batchSeconds = 0.05

func main() {
	in := must.Get(instance.Join(context.Background()))
	defer in.Close()
	g := in.Group(0)
	buffers, seconds := map[int64][]float32{}, map[int64]float64{}
	for kib := nextSize(g); kib > 0; kib = nextSize(g) {
		if buffers[kib] == nil {
			buffers[kib] = must.Get(collective.Alloc[float32](g, int(kib)<<8))
			seconds[kib], _ = batch(g, buffers[kib], 1) // it also makes the connections
		}
		var algorithm string
		if seconds[kib], algorithm = batch(g, buffers[kib], 1+int(batchSeconds/seconds[kib])); g.Rank() == 0 {
			fmt.Println(seconds[kib]*1e3, algorithm)
		}
	}
}

// nextSize returns 0 at the end of the input, which only rank 0 has.
func nextSize(g *collective.Group) int64 {
	kib := []int64{0}
	_, _ = fmt.Scanln(&kib[0])
	allReduce(g, kib, collective.Max)
	return kib[0]
}

// batch returns the slowest rank's time for each of so many calls. All ranks
// get the same answer.
func batch(g *collective.Group, data []float32, calls int) (seconds float64, algorithm string) {
	allReduce(g, []float32{0}, collective.Sum) // to begin together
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
