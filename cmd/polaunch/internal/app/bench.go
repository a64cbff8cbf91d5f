package app

import (
	"encoding/json"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/cmd/polaunch/internal/bench"
	"github.com/polaunch/polaunch/internal/fault"
)

func (a *app) benchCommand() *cli.Command {
	return &cli.Command{
		Name:        "bench",
		Usage:       "check and time a collective",
		ArgsUsage:   "COLLECTIVE",
		Description: "COLLECTIVE is one of " + strings.Join(bench.Names(), ", ") + ". " + seeLaunchFlags,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "sizes", Usage: "a `LIST` of sizes in bytes, as in 1024,1MiB"},
			&cli.StringFlag{Name: "buffers", Usage: "`KIND` shared, from the library's allocator, or private", DefaultText: "shared"},
			&cli.UintFlag{Name: "calls", Usage: "make `N` calls in each timed batch", DefaultText: "3 to 200, by the size"},
			jsonFlag("size"),
		},
		Before: operands(1, 1),
		Action: func(c *cli.Context) error {
			options, err := bench.Parse(c.Args().First(), c.String("sizes"), c.String("buffers"), c.Bool("json"))
			if err != nil {
				return fault.Mark(fault.Input, err)
			}
			options.Calls = c.Uint("calls")
			job := a.launch.Job(true)
			job.Command = []string{benchRole}
			if job.Payload, err = json.Marshal(options); err != nil {
				return err
			}
			return a.start(c.Context, job, nil)
		},
	}
}

func jsonFlag(each string) cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print a line of JSON for each " + each, DisableDefaultText: true}
}
