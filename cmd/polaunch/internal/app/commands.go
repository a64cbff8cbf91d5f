package app

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/cmd/polaunch/internal/options"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/version"
)

// commands are in the order of the help.
func (a *app) commands() []*cli.Command {
	return []*cli.Command{
		a.trainCommand(),
		a.inferCommand(),
		a.generateCommand(),
		a.compileCommand(),
		a.benchCommand(),
		a.programCommand(),
		a.doctorCommand(),
		a.statusCommand(),
		a.logsCommand(),
		a.waitCommand(),
		a.stopCommand(),
		a.hostsCommand(),
		a.stacksCommand(),
		a.inspectCommand(),
		a.compareCommand(),
		a.completionCommand(),
	}
}

const seeLaunchFlags = "polaunch --help lists the launch flags."

// withoutCommand answers a command line that has flags alone.
func (a *app) withoutCommand(c *cli.Context) error {
	switch {
	case c.Bool(versionFlag):
		_, err := fmt.Fprintf(a.stdout, "polaunch %s (%s, %s/%s)\n", version.Release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return err
	case a.launch.DryRun || a.launch.PrintTopology:
		a.launch.DryRun = true
		return a.start(c.Context, a.launch.Job(false), nil)
	case a.launch.ExportPath != "":
		return nil
	case len(a.settings) == 0:
		return cli.ShowAppHelp(c)
	}
	return fault.Inputf("nothing to launch: name a command such as train, or a program")
}

// operands checks how many words besides flags a command has.
func operands(least, most int) cli.BeforeFunc {
	return func(c *cli.Context) error {
		switch n := c.NArg(); {
		case n < least:
			return fault.Inputf("usage: polaunch %s %s", c.Command.Name, c.Command.ArgsUsage)
		case n > most:
			return strayOperand(c, c.Args().Get(most))
		}
		return nil
	}
}

// local is [operands] for a command that launches nothing, and so takes no launch flag.
func (a *app) local(least, most int) cli.BeforeFunc {
	return func(c *cli.Context) error {
		if i := slices.IndexFunc(a.settings, func(s options.Setting) bool { return s.Flag.Name != "verbose" }); i >= 0 {
			return fault.Inputf("%s launches nothing, so %s does not apply", c.Command.Name, options.Dashed(a.settings[i].Flag.Name))
		}
		return operands(least, most)(c)
	}
}
