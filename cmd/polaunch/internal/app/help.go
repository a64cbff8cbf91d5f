package app

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/cmd/polaunch/internal/options"
)

const helpHead = `polaunch starts a training job on one host or many.

Usage:
  polaunch [launch flags] COMMAND [flags]
  polaunch [launch flags] PROGRAM [ARGS...] [: -n N PROGRAM [ARGS...]]...

Examples:
  polaunch -n 16 train
  polaunch --nproc-per-node 8 train.py --lr 0.1
  polaunch -H a:4,b:4 --max-restarts 3 ./program

Commands (polaunch COMMAND --help says more):
`

const helpTail = `
  -h, --help	show this page
  --version	show the release

Exit codes: 0 done; 2 bad flags, config or input; else the code of the instance
that failed first, which is 128+N for signal N; 1 for any other failure.
`

// help is the main help page, with tabs for urfave/cli to align.
func help(commands []*cli.Command) string {
	var page strings.Builder
	page.WriteString(helpHead)
	for _, command := range commands {
		fmt.Fprintf(&page, "  %s\t%s\n", command.Name, command.Usage)
	}
	for _, group := range options.Groups() {
		fmt.Fprintf(&page, "\n%s:\n", group.Title)
		var idle []string
		for _, f := range group.Flags {
			if f.HasEffect() {
				page.WriteString(helpLine(f))
			} else {
				idle = append(idle, options.Dashed(f.Name))
			}
		}
		if idle != nil {
			page.WriteString(wrap("Accepted, with no effect: " + strings.Join(idle, ", ")))
		}
	}
	return page.String() + helpTail
}

func helpLine(f *options.Flag) string {
	names := dashed(append([]string{f.Name}, f.Aliases...))
	usage := f.Usage
	if f.Choices != nil {
		usage += ": " + strings.Join(f.Choices, ", ")
	}
	// A short alias leads the line; any other would widen the whole column, and trails it.
	spelling, others := names[0], names[1:]
	if len(others) > 0 && len(others[0]) == 2 {
		spelling, others = others[0]+", "+spelling, others[1:]
	}
	if len(others) > 0 {
		usage += "; also " + strings.Join(others, ", ")
	}
	return fmt.Sprintf("  %s %s\t%s\n", spelling, f.Value, usage)
}

// wrap breaks a paragraph into indented lines.
func wrap(paragraph string) string {
	const width = 96
	var done strings.Builder
	line := " "
	for word := range strings.FieldsSeq(paragraph) {
		if len(line)+len(word) >= width {
			done.WriteString(line + "\n")
			line = "   "
		}
		line += " " + word
	}
	return done.String() + line + "\n"
}
