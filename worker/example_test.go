package worker_test

import (
	"context"
	"os"

	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker"
)

// squares is the data set (x, x²) for x from 0 to 1.
type squares int

func (n squares) Len() int { return int(n) }

func (n squares) Fill(batch replica.Arrays, samples []int) error {
	for i, sample := range samples {
		x := float32(sample) / float32(n)
		batch["x"].Float32[i], batch["y"].Float32[i] = x, x*x
	}
	return nil
}

// This is a whole main function. Run it alone, or as polaunch -n 4 ./program --set steps=5000.
func ExampleTrain() {
	model := worker.Model{
		Build: func(g *replica.Graph, batch int) worker.Outputs {
			x, y := g.Input("x", replica.Float32, batch, 1), g.Input("y", replica.Float32, batch, 1)
			return worker.Outputs{Loss: x.Linear("hidden", 16).Tanh().Linear("out", 1).SquaredError(y)}
		},
		Train: squares(1000),
		Test:  squares(77),
	}
	os.Exit(instance.Report(worker.Train(context.Background(), model, os.Args[1:])))
}
