package app

import (
	_ "embed"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/cmd/polaunch/internal/options"
	"github.com/polaunch/polaunch/internal/fault"
)

// The script holds every word itself. One that asked the binary would have to
// run a half-typed command line, which could start a job.
//
//go:embed completion.bash.tmpl
var completionScript string

func (a *app) completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print the completion script for bash or zsh",
		ArgsUsage:   "SHELL",
		Description: "Add this to the shell's start-up file:\n\n  source <(polaunch completion bash)",
		Before:      a.local(1, 1),
		Action:      a.printCompletion,
	}
}

func (a *app) printCompletion(c *cli.Context) error {
	words := struct {
		Zsh                     bool
		Launch, Valued          []string
		Choices, CommandOptions map[string][]string
	}{Choices: map[string][]string{}, CommandOptions: map[string][]string{}}

	switch shell := c.Args().First(); shell {
	case "bash", "zsh":
		words.Zsh = shell == "zsh"
	default:
		return fault.Inputf("completion is for bash or zsh, not %q", shell)
	}
	for _, f := range options.All() {
		if f.HasEffect() {
			words.Launch = append(words.Launch, options.Dashed(f.Name))
		}
		if f.Value != "" {
			words.Valued = append(words.Valued, dashed(append([]string{f.Name}, f.Aliases...))...)
		}
		if f.Choices != nil {
			words.Choices[options.Dashed(f.Name)] = f.Choices
		}
	}
	for _, command := range a.commands() {
		words.CommandOptions[command.Name] = ownFlagNames(command)
	}
	script := template.New("completion").Funcs(template.FuncMap{"join": strings.Join})
	return template.Must(script.Parse(completionScript)).Execute(a.stdout, words)
}
