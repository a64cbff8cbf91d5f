package app

import (
	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/worker"
)

func (a *app) generateCommand() *cli.Command {
	var g worker.Generation
	return &cli.Command{
		Name:        "generate",
		Usage:       "continue a text with a trained language model",
		Description: "It prints the prompt and what follows it.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "the folder `RUN_DIR` of a gpt2 run", Destination: &g.From},
			&cli.StringFlag{Name: "prompt", Usage: "the `TEXT` to continue", Destination: &g.Prompt},
			&cli.IntFlag{Name: "tokens", Usage: "add `N` tokens", Value: 200, Base: 10, Destination: &g.Tokens},
			&cli.Float64Flag{Name: "temperature", Usage: "a lower `T` takes fewer risks, and 0 none", Value: 1, Destination: &g.Temperature},
			&cli.Uint64Flag{Name: "seed", Usage: "the same `S` gives the same text", Base: 10, Destination: &g.Seed},
		},
		Before: a.local(0, 0),
		Action: func(c *cli.Context) error { return worker.Generate(c.Context, a.stdout, g) },
	}
}
