package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/cmd/polaunch/internal/bench"
	"github.com/polaunch/polaunch/cmd/polaunch/internal/options"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/launch"
	"github.com/polaunch/polaunch/launcher"
	"github.com/polaunch/polaunch/launcher/instance"
)

// The hidden first arguments of a built-in command's instances.
const (
	workerRole = "_worker"
	benchRole  = "_bench"
)

// app is one run of the command line.
type app struct {
	stdin          *os.File
	stdout, stderr io.Writer
	log            zerolog.Logger

	// settings are the launch flags in the order of the command line, and launch is their meaning.
	settings []options.Setting
	launch   *options.Launch
}

// Main runs polaunch with the arguments after the program's name, and returns its exit code.
func Main(args []string, stdin *os.File, stdout, stderr io.Writer) int {
	ctx := context.Background() // the launcher and the trainer handle signals themselves
	if code, ran := launcher.Agent(args); ran {
		return code
	}
	if len(args) > 0 {
		switch args[0] {
		case workerRole:
			return instance.Report(serveWorker(ctx, args))
		case benchRole:
			return instance.Report(bench.Run(ctx, stdout))
		}
	}
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, log: launch.NewLogger(stderr, 0)}
	return a.exitCode(a.run(ctx, args))
}

func (a *app) run(ctx context.Context, args []string) error {
	table, commands := options.All(), a.commands()
	args, err := arrange(args, table, commands)
	if err != nil {
		return fault.Mark(fault.Input, err)
	}
	root := &cli.App{
		Name:                      "polaunch",
		Commands:                  commands,
		Flags:                     a.rootFlags(table),
		Before:                    a.readLaunchFlags,
		Action:                    a.withoutCommand,
		CustomAppHelpTemplate:     help(commands),
		HideHelpCommand:           true,
		DisableSliceFlagSeparator: true,
		Writer:                    a.stdout,
		ErrWriter:                 a.stderr,
		OnUsageError:              usageError,
		ExitErrHandler:            func(*cli.Context, error) {},
	}
	for _, command := range commands {
		command.OnUsageError, command.HideHelpCommand = usageError, true
	}
	return root.RunContext(ctx, append([]string{root.Name}, args...))
}

func usageError(_ *cli.Context, err error, _ bool) error { return fault.Mark(fault.Input, err) }

func (a *app) rootFlags(table options.Table) []cli.Flag {
	flags := []cli.Flag{&cli.BoolFlag{Name: versionFlag}}
	for _, f := range table {
		flags = append(flags, &cli.GenericFlag{Name: f.Name, Value: recorder{f, &a.settings}})
	}
	return flags
}

// recorder notes each use of a launch flag, to be read once all are known.
type recorder struct {
	flag     *options.Flag
	settings *[]options.Setting
}

func (r recorder) String() string { return "" }

func (r recorder) Set(value string) error {
	*r.settings = append(*r.settings, options.Setting{Flag: r.flag, Value: value})
	return nil
}

func (a *app) readLaunchFlags(*cli.Context) (err error) {
	if a.launch, err = options.Resolve(a.settings); err != nil {
		return err
	}
	a.log = launch.NewLogger(a.stderr, a.launch.Verbosity)
	for _, notice := range a.launch.Notices {
		a.log.Info().Msg(notice)
	}
	if a.launch.ExportPath != "" {
		return a.launch.Export()
	}
	return nil
}

// errDiffer is the result of a comparison that has already printed what differs.
var errDiffer = errors.New("they differ")

// exitCode prints err, as the last thing on the screen, and returns its code.
func (a *app) exitCode(err error) int {
	if err == nil {
		return 0
	}
	if message := err.Error(); message != "" && !errors.Is(err, errDiffer) {
		fmt.Fprintln(a.stderr, launch.Prefix, message)
	}
	if failed, ok := errors.AsType[*launcher.Error](err); ok {
		return failed.Code
	}
	return fault.KindOf(err).ExitCode()
}
