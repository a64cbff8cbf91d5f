package worker_test

import (
	"context"
	"os"

	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker"
	"github.com/polaunch/polaunch/worker/embedding"
)

// ratings is a grid of users and items, in which a rating is the product of two hidden numbers.
type ratings struct{ users, items int }

func (r ratings) Len() int { return r.users * r.items }

func (r ratings) Fill(batch replica.Arrays, samples []int) error {
	for i, s := range samples {
		batch["rating"].Float32[i] = float32(s/r.items%3) * float32(s%r.items%2)
	}
	return nil
}

func (r ratings) Keys(batch *embedding.Batch, samples []int) error {
	users, items := embedding.Bags{Offsets: []int{0}}, embedding.Bags{Offsets: []int{0}}
	for i, s := range samples {
		users.Keys, users.Offsets = append(users.Keys, int64(s/r.items)), append(users.Offsets, i+1)
		items.Keys, items.Offsets = append(items.Keys, int64(s%r.items)), append(items.Offsets, i+1)
	}
	batch.Columns = []embedding.Bags{users, items}
	return nil
}

func ratingsModel() worker.Model {
	tables := []embedding.Table{{Name: "user", Dim: 4}, {Name: "item", Dim: 4}}
	return worker.Model{
		Tables: tables, Train: ratings{30, 20}, Test: ratings{30, 20},
		Build: func(g *replica.Graph, batch int) worker.Outputs {
			rows := worker.Rows(g, batch, tables) // [batch, 8]
			guess := rows.Linear("hidden", 16).ReLU().Linear("out", 1)
			return worker.Outputs{Loss: guess.SquaredError(g.Input("rating", replica.Float32, batch, 1)), Rows: rows}
		},
	}
}

// A program's own model with two embedding tables. Run it as polaunch -n 4 ./program.
func ExampleRows() {
	args := append([]string{"--set", "embedding.optimizer.lr=0.05"}, os.Args[1:]...)
	os.Exit(instance.Report(worker.Train(context.Background(), ratingsModel(), args)))
}
