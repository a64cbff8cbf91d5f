// Command custom-model trains a model of its own, with a custom op, on data that it makes up.
// It takes the flags of polaunch train, and gets the same checkpoints, recovery and reports.
//
//	go build ./examples/custom-model
//	polaunch -n 4 ./custom-model --set steps=2000
package main

import (
	"context"
	"math"
	"math/rand/v2"
	"os"

	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker"
)

func main() {
	model := worker.Model{
		Build:  build,
		Train:  spirals{seed: 1, n: 20000},
		Test:   spirals{seed: 2, n: 1000},
		Config: "{global_batch: 96, optimizer: {type: adamw, lr: 0.01}}",
	}
	os.Exit(instance.Report(worker.Train(context.Background(), model, os.Args[1:])))
}

func build(g *replica.Graph, batch int) worker.Outputs {
	points := g.Input("points", replica.Float32, batch, 2)
	arms := g.Input("arms", replica.Int32, batch)
	hidden := sine(sine(points.Linear("first", 32)).Linear("second", 32))
	logits := hidden.Linear("head", 3)
	return worker.Outputs{Loss: logits.CrossEntropy(arms), Scores: logits, Labels: arms}
}

// sine is an op that the device lacks, with its gradient.
func sine(x replica.Tensor) replica.Tensor {
	op := replica.CustomOp{
		Name: "sine",
		Forward: func(_ context.Context, c *replica.Call) error {
			for i, v := range c.Inputs[0].Float32 {
				c.Outputs[0].Float32[i] = float32(math.Sin(float64(v)))
			}
			return nil
		},
		Gradient: func(_ context.Context, c *replica.Call) error {
			for i, v := range c.Inputs[0].Float32 {
				c.InputGradients[0].Float32[i] = c.OutputGradients[0].Float32[i] * float32(math.Cos(float64(v)))
			}
			return nil
		},
	}
	return x.Graph().Custom(op, []replica.Tensor{x}, replica.Spec{DType: x.DType(), Shape: x.Shape()})[0]
}

// spirals is n points on three spiral arms.
type spirals struct {
	seed uint64
	n    int
}

func (s spirals) Len() int { return s.n }

// Fill derives each point from its number alone, which makes runs repeatable.
func (s spirals) Fill(batch replica.Arrays, samples []int) error {
	points, arms := batch["points"].Float32, batch["arms"].Int32
	for i, sample := range samples {
		random := rand.New(rand.NewPCG(s.seed, uint64(sample)))
		arm, radius := random.IntN(3), 0.2+2*random.Float64()
		y, x := math.Sincos(2*math.Pi*float64(arm)/3 + 3*radius + 0.2*random.NormFloat64())
		points[2*i], points[2*i+1], arms[i] = float32(radius*x), float32(radius*y), int32(arm)
	}
	return nil
}
