package worker_test

import (
	"context"
	"fmt"
	"log"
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

// A program predicts with a finished run, and needs no launcher.
func ExampleLoad() {
	ctx := context.Background()
	model, err := worker.Load(ctx, "testdata/run-format-1")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	predictions, err := model.Predict(ctx, map[string]string{"a": "4.5", "b": "-2", "c": "", "d": "0", "e": "7", "f": "1"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s of %s, by %.2f\n", predictions[0].Class, model.Classes(), predictions[0].Probabilities)
	// Output: 2 of [0 1 2], by [0.33 0.32 0.34]
}
