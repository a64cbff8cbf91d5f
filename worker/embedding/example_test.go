package embedding_test

import (
	"context"
	"fmt"
	"log"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/embedding"
)

// Two replicas learn a number for each of three keys. The model is the rows
// themselves, under a squared error; a real one would run a graph on out.
func Example() {
	config := embedding.Config{Tables: []embedding.Table{{Name: "item", Dim: 1}}}
	config.Optimizer = optimizer.Config{Type: optimizer.SGD, Values: optimizer.Values{LR: new(0.5)}}
	batch := embedding.Batch{Columns: []embedding.Bags{{Keys: []int64{7, 1 << 40, 7, -12}, Offsets: []int{0, 1, 2, 4}}}}
	targets := []float32{1, 2, 4} // the last sample has two keys, whose rows are summed

	world, err := collective.Local(2)
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close()
	err = world.Each(func(g *collective.Group) error {
		ctx := context.Background()
		tables, err := embedding.New(g, config)
		if err != nil {
			return err
		}
		defer tables.Close()
		out, gradient := make([]float32, 3), make([]float32, 3)
		for step := range 100 {
			if err := tables.Train(ctx, step, batch, out); err != nil {
				return err
			}
			for i := range out {
				gradient[i] = out[i] - targets[i]
			}
			if err := tables.Update(ctx, gradient, 1); err != nil {
				return err
			}
		}
		if g.Rank() == 0 {
			fmt.Printf("%.2f\n", out)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1.00 2.00 4.00]
}
