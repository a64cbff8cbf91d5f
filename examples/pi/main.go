// Pi integrates 4/(1+x²) from 0 to 1 on all the replicas of a job. It is the
// smallest useful program on package instance:
//
//	go build -o pi ./examples/pi
//	./pi                                    # no launcher: a job of one
//	polaunch -n 4 ./pi
//	polaunch -H a,b --num-replicas 8 ./pi
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/launcher/instance"
)

const strips = 100_000

func main() {
	// Report lets the launcher print an error once, however many instances run into it.
	os.Exit(instance.Report(run(context.Background())))
}

func run(ctx context.Context) error {
	in, err := instance.Join(ctx)
	if err != nil {
		return err
	}
	defer in.Close()

	// Each of this instance's replicas runs in a goroutine of its own.
	return in.World().Each(func(g *collective.Group) error {
		area := []float64{0}
		for strip := g.Rank(); strip < strips; strip += g.Size() {
			x := (float64(strip) + 0.5) / strips
			area[0] += 4 / (1 + x*x) / strips
		}
		if err := collective.AllReduce(ctx, g, area, collective.Sum); err != nil {
			return err
		}
		if g.Rank() == 0 {
			fmt.Printf("pi is %.9f (hosts: %d, instances: %d, replicas: %d)\n", area[0], in.Hosts(), in.Count(), g.Size())
		}
		return nil
	})
}
