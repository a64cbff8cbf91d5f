// Command uneven trains on data that is not the same for every instance.
package main

import (
	"context"
	"os"

	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker"
)

type stale struct{}

func (stale) Len() int                         { return 100 }
func (stale) Fill(replica.Arrays, []int) error { return nil }

func (stale) Fingerprint() string {
	if os.Getenv("RANK") == "2" {
		return "yesterday"
	}
	return "today"
}

func main() {
	model := worker.Model{Train: stale{}, Build: func(g *replica.Graph, batch int) worker.Outputs {
		return worker.Outputs{Loss: g.Input("x", replica.Float32, batch, 1).Linear("w", 1)}
	}}
	os.Exit(instance.Report(worker.Train(context.Background(), model, os.Args[1:])))
}
