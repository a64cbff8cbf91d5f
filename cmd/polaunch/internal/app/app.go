package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/cmd/polaunch/internal/bench"
	"github.com/polaunch/polaunch/cmd/polaunch/internal/options"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker"
)

// The hidden arguments of a built-in command's instances.
const (
	workerRole = "_worker"
	benchRole  = "_bench"
	// tablesArgument follows the role of an instance whose model has embedding tables.
	tablesArgument = "tables"
)

// HasTables reports whether the arguments are those of an instance whose model has embedding tables.
func HasTables(args []string) bool { return slices.Equal(args, []string{workerRole, tablesArgument}) }

// app is one run of the command line.
type app struct {
	stdin          *os.File
	stdout, stderr io.Writer

	// settings are the launch flags in the order of the command line, and launch is their meaning.
	settings []options.Setting
	launch   *options.Launch
	// further are the programs after the first, on a line that has several.
	further  []segment
	args     []string // as they were typed
	detached bool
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
			return instance.Report(worker.Serve(ctx))
		case benchRole:
			return instance.Report(bench.Run(ctx, stdout))
		}
	}
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, args: args, detached: os.Getenv(detachedVariable) != ""}
	_ = os.Unsetenv(detachedVariable)
	return a.exitCode(a.run(ctx, args))
}

func (a *app) run(ctx context.Context, args []string) error {
	table, commands := options.All(), a.commands()
	var err error
	if args, a.further, err = arrange(args, table, commands); err != nil {
		return fault.Mark(fault.Input, err)
	}
	root := &cli.App{
		Name:                      "polaunch",
		Commands:                  commands,
		Flags:                     a.rootFlags(table, args),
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

// rootFlags declares only the launch flags that the arranged line has. The time
// that urfave/cli takes grows with the square of the number of flags.
func (a *app) rootFlags(table options.Table, arranged []string) []cli.Flag {
	flags := []cli.Flag{&cli.BoolFlag{Name: versionFlag}}
	for _, f := range table {
		if slices.ContainsFunc(arranged, func(word string) bool { return strings.HasPrefix(word, "--"+f.Name+"=") }) {
			flags = append(flags, &cli.GenericFlag{Name: f.Name, Value: recorder{f, &a.settings}})
		}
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

func (a *app) readLaunchFlags(c *cli.Context) (err error) {
	launches := slices.Contains([]string{"", "train", "infer", "compile", "bench", runCommand, "doctor"}, c.Args().First())
	if a.launch, err = options.Resolve(a.settings, launches && (c.NArg() > 0 || len(a.settings) > 0)); err != nil {
		return err
	}
	if a.launch.Detach && !a.detached && !a.launch.DryRun && slices.Contains([]string{"train", "infer", "bench", runCommand}, c.Args().First()) {
		return a.detach(a.args) // which is never nil, so that nothing more runs here
	}
	for _, notice := range a.launch.Notices {
		a.notice(notice)
	}
	if a.launch.ExportPath != "" {
		return a.launch.Export()
	}
	return nil
}

// notice prints a message of polaunch's own, set apart from the program's.
func (a *app) notice(text string) { fmt.Fprintln(a.stderr, "polaunch:", text) }

// errDiffer is the result of a comparison that has already printed what differs.
var errDiffer = errors.New("they differ")

// exitCode prints err, as the last thing on the screen, and returns its code.
func (a *app) exitCode(err error) int {
	if err == nil {
		return 0
	}
	if message := err.Error(); message != "" && !errors.Is(err, errDiffer) {
		a.notice(message)
	}
	if failed, ok := errors.AsType[*launcher.Error](err); ok {
		return failed.Code
	}
	return fault.KindOf(err).ExitCode()
}
