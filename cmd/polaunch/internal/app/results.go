package app

import (
	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/worker"
)

func (a *app) inspectCommand() *cli.Command {
	return &cli.Command{
		Name:      "inspect",
		Usage:     "describe a run, a checkpoint, an executable or a .safetensors file",
		ArgsUsage: "PATH",
		Before:    a.local(1, 1),
		Action:    func(c *cli.Context) error { return worker.Inspect(a.stdout, c.Args().First()) },
	}
}

func (a *app) compareCommand() *cli.Command {
	return &cli.Command{
		Name:        "compare",
		Usage:       "compare two runs, tensor dumps or .safetensors files",
		ArgsUsage:   "PATH_A PATH_B",
		Description: "It exits with 0 if the two are equal, and with 1 if they differ.",
		Before:      a.local(2, 2),
		Action: func(c *cli.Context) error {
			equal, err := worker.Compare(a.stdout, c.Args().Get(0), c.Args().Get(1))
			if err == nil && !equal {
				return errDiffer
			}
			return err
		},
	}
}
