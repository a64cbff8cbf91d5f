package replica_test

import (
	"context"
	"fmt"
	"log"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// Fit y = 3x + 1.
func Example() {
	g := replica.NewGraph()
	x, y := g.Input("x", replica.Float32, 4, 1), g.Input("y", replica.Float32, 4, 1)
	loss := x.Linear("line", 1).SquaredError(y).Mean()
	g.Minimize(loss, optimizer.Config{Type: optimizer.SGD, Values: optimizer.Values{LR: new(0.1)}})

	exe, err := replica.Compile(g, replica.DefaultOptions())
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if err := exe.Attach(ctx, replica.Device{}); err != nil {
		log.Fatal(err)
	}
	defer exe.Close()

	batch := replica.Arrays{"x": {Float32: []float32{-1, 0, 1, 2}}, "y": {Float32: []float32{-2, 1, 4, 7}}}
	for range 200 {
		if _, err := exe.Run(ctx, batch); err != nil {
			log.Fatal(err)
		}
	}
	for _, w := range exe.Weights() {
		fmt.Printf("%s %.2f\n", w.Name, w.Float32)
	}
	// Output:
	// line.weight [3.00]
	// line.bias [1.00]
}

// Inputs are laid out [steps][micro batches][replicas][shape], and so are outputs.
func ExampleExecutable_Run() {
	g := replica.NewGraph()
	g.Output("total", g.Input("x", replica.Float32).CrossReplicaSum(replica.Grouping{}))

	options := replica.DefaultOptions()
	options.ReplicationFactor, options.BatchesPerStep = 2, 3
	exe, err := replica.Compile(g, options)
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if err := exe.Attach(ctx, replica.Device{}); err != nil {
		log.Fatal(err)
	}
	defer exe.Close()

	results, err := exe.Run(ctx, replica.Arrays{"x": {Float32: []float32{1, 2, 10, 20, 100, 200}}})
	if err != nil {
		log.Fatal(err)
	}
	total := results.Outputs["total"]
	fmt.Println(total.Shape, total.Float32)
	// Output: [3 1 2] [3 3 30 30 300 300]
}

// A custom op brings its own forward pass and gradient.
func ExampleGraph_Custom() {
	cube := replica.CustomOp{
		Name: "cube",
		Forward: func(_ context.Context, c *replica.Call) error {
			for i, x := range c.Inputs[0].Float32 {
				c.Outputs[0].Float32[i] = x * x * x
			}
			return nil
		},
		Gradient: func(_ context.Context, c *replica.Call) error {
			for i, x := range c.Inputs[0].Float32 {
				c.InputGradients[0].Float32[i] = 3 * x * x * c.OutputGradients[0].Float32[i]
			}
			return nil
		},
	}
	g := replica.NewGraph()
	w := g.Weight("w", replica.Values(1, 2), 2)
	y := g.Custom(cube, []replica.Tensor{w}, replica.Spec{DType: replica.Float32, Shape: w.Shape()})[0]
	g.OutputGradient("dw", w)
	g.Minimize(y.Sum(), optimizer.Config{Type: optimizer.SGD})

	exe, err := replica.Compile(g, replica.DefaultOptions())
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if err := exe.Attach(ctx, replica.Device{}); err != nil {
		log.Fatal(err)
	}
	defer exe.Close()
	results, err := exe.Run(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results.Loss, results.Outputs["dw"].Float32)
	// Output: [9] [3 12]
}
