package app

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/cmd/polaunch/internal/options"
	"github.com/polaunch/polaunch/internal/lazyregexp"
)

const (
	runCommand  = "run"
	helpFlag    = "help"
	versionFlag = "version"
)

// arrangement sorts the words of a command line.
type arrangement struct {
	table    options.Table
	commands []*cli.Command
	rest     []string // not yet sorted

	launch   []string
	command  *cli.Command
	own      []string
	operands []string
	// after is what follows the colon that ends a program's arguments.
	after []string
}

// arrange rewrites a command line into the one order that urfave/cli reads:
//
//	--launch-flag=value... command --own-flag=value... -- operands...
//
// People also put launch flags after a built-in command, and flags after its
// operands; poprun's switches take a separate value; torchrun's flags have
// underscores. Everything after a program's name is the program's, untouched,
// up to a colon that begins a further program.
func arrange(args []string, table options.Table, commands []*cli.Command) (arranged []string, further []segment, err error) {
	a := arrangement{table: table, commands: commands, rest: args}
	if err := a.sort(); err != nil {
		return nil, nil, err
	}
	if version := "--" + versionFlag + "=true"; slices.Contains(a.launch, version) {
		return []string{version}, nil, nil
	}
	if a.command == nil {
		return slices.Concat(a.launch, a.own), nil, nil
	}
	if slices.Contains(a.own, "--"+helpFlag) {
		return []string{a.command.Name, "--" + helpFlag}, nil, nil
	}
	further, err = a.furtherPrograms()
	return slices.Concat(a.launch, []string{a.command.Name}, a.own, []string{"--"}, a.operands), further, err
}

func (a *arrangement) sort() (err error) {
	for len(a.rest) > 0 && err == nil {
		err = a.next()
	}
	return err
}

func (a *arrangement) take() string {
	word := a.rest[0]
	a.rest = a.rest[1:]
	return word
}

func (a *arrangement) next() error {
	word := a.take()
	switch {
	case word == "--":
		if a.command == nil && !a.runsModule() {
			a.cutAtColon()
		}
		a.endFlags()
	case len(word) > 1 && word[0] == '-':
		return a.flag(word)
	case a.command == nil && a.runsModule():
		a.operands = append(a.operands, word) // a Python module may have any name
		a.endFlags()
	case a.command == nil && word == helpFlag:
		a.own = append(a.own, "--"+helpFlag)
	case a.command == nil:
		if a.command = a.find(word); a.command != nil {
			return nil
		}
		a.operands = append(a.operands, word)
		a.cutAtColon()
		a.endFlags()
		return a.checkProgram(word)
	default:
		a.operands = append(a.operands, word)
		if a.command.Name == runCommand {
			a.endFlags()
		}
	}
	return nil
}

func (a *arrangement) runsModule() bool { return slices.Contains(a.launch, "--module=true") }

// endFlags takes all the remaining words as they are.
func (a *arrangement) endFlags() {
	if a.command == nil {
		a.command = a.find(runCommand)
	}
	a.operands, a.rest = append(a.operands, a.rest...), nil
}

func (a *arrangement) find(name string) *cli.Command {
	if i := slices.IndexFunc(a.commands, func(c *cli.Command) bool { return c.Name == name }); i >= 0 {
		return a.commands[i]
	}
	return nil
}

var attachedCount = lazyregexp.New(`^-n(\d+)$`)

func (a *arrangement) flag(word string) error {
	typed, value, hasValue := strings.Cut(attachedCount().ReplaceAllString(word, "-n=$1"), "=")
	name := strings.TrimPrefix(typed[1:], "-")
	list, isSwitch, takesWord, pair := &a.own, true, false, false
	if own := ownFlag(a.command, name); own != nil {
		name, isSwitch = own.Names()[0], !own.TakesValue()
	} else if f := a.table.Find(name); f != nil {
		list, name, isSwitch, takesWord = &a.launch, f.Name, f.Value == "", f.TakesWord
		pair = f.Pair || typed == "-env" // as mpiexec has it
	} else if name == helpFlag || name == "h" {
		a.own = append(a.own, "--"+helpFlag)
		return nil
	} else if name == versionFlag && a.command == nil {
		list = &a.launch
	} else {
		return a.unknownFlag(typed, name)
	}
	switch {
	case hasValue:
	case isSwitch && (!takesWord || !a.switchValueFollows()):
		value = "true"
	case len(a.rest) == 0:
		return fmt.Errorf("%s needs a value", typed)
	default:
		value = a.take()
	}
	if pair && !strings.Contains(value, "=") {
		if len(a.rest) == 0 {
			return fmt.Errorf("%s needs a name and a value", typed)
		}
		value += "=" + a.take()
	}
	if on, err := options.ParseSwitch(value); isSwitch && err == nil {
		value = fmt.Sprint(on)
	}
	*list = append(*list, "--"+name+"="+value)
	return nil
}

// switchValueFollows tells the value in "--numa-aware yes prog" from the program in "--numa-aware yes".
func (a *arrangement) switchValueFollows() bool {
	if len(a.rest) == 0 {
		return false
	}
	_, err := options.ParseSwitch(a.rest[0])
	isProgram := len(a.rest) == 1 && (a.command == nil || a.command.Name == runCommand) &&
		slices.Contains([]string{"yes", "true", "false"}, a.rest[0])
	return err == nil && !isProgram
}

func ownFlag(command *cli.Command, name string) cli.DocGenerationFlag {
	if command == nil {
		return nil
	}
	for _, f := range command.Flags {
		if slices.Contains(f.Names(), strings.ReplaceAll(name, "_", "-")) {
			return f.(cli.DocGenerationFlag)
		}
	}
	return nil
}

func commandNames(commands []*cli.Command) []string {
	var names []string
	for _, command := range commands {
		names = append(names, command.Name)
	}
	return names
}

func ownFlagNames(command *cli.Command) []string {
	var names []string
	for _, f := range command.Flags {
		names = append(names, f.Names()...)
	}
	return dashed(names)
}

func dashed(names []string) []string {
	typed := make([]string, len(names))
	for i, name := range names {
		typed[i] = options.Dashed(name)
	}
	return typed
}
