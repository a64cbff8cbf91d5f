package onnx_test

import (
	"context"
	"fmt"
	"log"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/onnx"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// The file is nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2)), from torch.onnx.export with dynamo=False.
func Example() {
	model, err := onnx.Open("testdata/mlp.onnx")
	if err != nil {
		log.Fatal(err)
	}
	g := replica.NewGraph()
	scores := model.Build(g.Input("x", replica.Float32, 4, 2))
	loss := scores.CrossEntropy(g.Input("labels", replica.Int32, 4)).Mean()
	g.Minimize(loss, optimizer.Config{Type: optimizer.Adam, Values: optimizer.Values{LR: new(0.05)}})

	exe, err := replica.Compile(g, replica.DefaultOptions())
	if err == nil {
		err = exe.Attach(context.Background(), replica.Device{})
	}
	if err != nil {
		log.Fatal(err)
	}
	defer exe.Close()

	const steps = 200
	xor := replica.Arrays{"x": {Float32: []float32{0, 0, 0, 1, 1, 0, 1, 1}}, "labels": {Int32: []int32{0, 1, 1, 0}}}
	var results *replica.Results
	for range steps {
		if results, err = exe.Run(context.Background(), xor); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("loss %.2f\n", results.Loss[0])
	for _, t := range model.StateDict(exe.Weights(), steps) {
		fmt.Println(t.Name, t.Shape)
	}
	// Output:
	// loss 0.00
	// 0.weight [8 2]
	// 0.bias [8]
	// 2.weight [2 8]
	// 2.bias [2]
}
