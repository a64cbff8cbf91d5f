package app

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/suggest"
)

// checkProgram catches a word that was not meant as a program, before it is sought on every host.
func (a *arrangement) checkProgram(name string) error {
	if _, err := exec.LookPath(name); !errors.Is(err, exec.ErrNotFound) {
		return nil
	}
	var hint string
	first, _, hasSpace := strings.Cut(name, " ")
	_, absent := exec.LookPath(first)
	switch {
	case hasSpace && absent == nil:
		hint = "; give the program and its arguments as separate words"
	case strings.Contains(name, "."): // a script, which need not be on PATH
	case strings.Contains(name, "="):
		hint = "; set a variable with -x NAME=VALUE"
	default:
		hint = suggest.Hint(name, append(commandNames(a.commands), "--"+versionFlag))
	}
	if _, err := os.Stat(name); hint == "" || hasSpace && err == nil {
		return nil
	}
	return fmt.Errorf("%s is neither a command nor a program on PATH%s", quote([]string{name}), hint)
}

// foreignFlags says what takes the place of other launchers' flags that polaunch refuses.
var foreignFlags = map[string]string{
	"rank-by":            "use --map-by slot or --map-by node",
	"rankfile":           "use --map-by and --bind-to, or --rank-table",
	"npersocket":         "give the count for a host in -N, and --numa-aware",
	"cpus-per-proc":      "--numa-aware gives each instance its share of the cores",
	"cpu-set":            "start polaunch under taskset",
	"app":                "give the programs on the command line, parted by colons",
	"genvnone":           "the whole environment travels",
	"virtual-local-rank": "choose the device by LOCAL_RANK in the program",
}

func (a *arrangement) unknownFlag(typed, name string) error {
	var owners []string
	for _, command := range a.commands {
		if ownFlag(command, name) != nil {
			owners = append(owners, command.Name)
		}
	}
	builtin := a.command != nil && a.command.Name != runCommand
	if owners != nil && !builtin {
		return fmt.Errorf("%s goes after the command %s", typed, strings.Join(owners, " or "))
	}
	if advice := foreignFlags[strings.ReplaceAll(name, "_", "-")]; advice != "" {
		return fmt.Errorf("polaunch has no %s; %s", typed, advice)
	}
	valid := dashed(append(a.table.Names(), helpFlag, versionFlag))
	if a.command != nil {
		valid = append(ownFlagNames(a.command), valid...)
	}
	switch nearest, isClose := suggest.Nearest("--"+name, valid); {
	case isClose && len(name) > 2 && owners == nil:
		return fmt.Errorf("unknown flag %s; did you mean %s?", typed, nearest)
	case ownFlag(a.command, "set") != nil:
		return fmt.Errorf("%s has no flag %s; give a config's key as in --set optimizer.lr=0.01, or see polaunch %[1]s --help", a.command.Name, typed)
	case builtin:
		return fmt.Errorf("%s has no flag %s; see polaunch %[1]s --help", a.command.Name, typed)
	}
	return fmt.Errorf("unknown flag %s; polaunch --help lists the flags, and a program's own go after its name", typed)
}

// strayOperand says which flag a word after a command was probably meant for.
func strayOperand(c *cli.Context, word string) error {
	advice := "see polaunch " + c.Command.Name + " --help"
	switch extension := filepath.Ext(word); {
	case strings.Contains(word, "=") && ownFlag(c.Command, "set") != nil:
		advice = "each KEY=VALUE needs a --set of its own"
	case (extension == ".yaml" || extension == ".yml") && ownFlag(c.Command, "config") != nil:
		advice = "a config goes in --config"
	case c.Bool("resume") && !c.IsSet("out"):
		advice = "the run to resume goes in --out"
	}
	return fault.Inputf("%s does not expect %q; %s", c.Command.Name, word, advice)
}
