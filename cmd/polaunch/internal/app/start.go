package app

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"
	"mvdan.cc/sh/v3/syntax"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher"
)

func (a *app) programCommand() *cli.Command {
	return &cli.Command{
		Name:        runCommand,
		Usage:       "launch a program, even one with a command's name",
		ArgsUsage:   "PROGRAM [ARGS...]",
		Description: "A program that ends in .py runs under $PYTHON_EXEC or python3. " + seeLaunchFlags,
		Before:      operands(1, math.MaxInt),
		Action:      a.runProgram,
	}
}

func (a *app) doctorCommand() *cli.Command {
	return &cli.Command{
		Name:        "doctor",
		Usage:       "check the hosts, and that they reach each other",
		Description: "Give it the job's host flags. It exits with 1 if a job could not run. " + seeLaunchFlags,
		Before:      operands(0, 0),
		Action: func(c *cli.Context) error {
			return a.start(c.Context, a.launch.Job(true), nil)
		},
	}
}

func (a *app) runProgram(c *cli.Context) (err error) {
	job := a.launch.Job(false)
	if job.Command, err = a.launch.Command(c.Args().Slice()); err != nil {
		return err
	}
	if a.further != nil {
		if err := a.addPrograms(&job); err != nil {
			return fault.Mark(fault.Input, err)
		}
	}
	return a.start(c.Context, job, nil)
}

// start runs a job, or in a dry run describes it. A job with no command is the doctor's.
// Prepare, unless it is nil, adds whatever depends on the number of instances.
func (a *app) start(ctx context.Context, job launcher.Job, prepare func(*launcher.Job) error) error {
	job.Stdout, job.Stderr = a.stdout, a.stderr
	if !a.launch.NoStdin {
		job.Stdin = a.stdin
	}
	job.Record = true
	if a.detached {
		runDetached(&job)
	}
	job.Tag = !job.Builtin && a.launch.Tag(job.Nodes, isTerminal(a.stdout)) // for a node that does not lead
	job.Prepare = func(job *launcher.Job) error {
		if prepare != nil {
			if err := prepare(job); err != nil {
				return err
			}
		}
		return a.settle(job)
	}
	switch {
	case a.launch.DryRun:
		return job.Prepare(&job)
	case job.Command == nil && job.Programs == nil:
		return launcher.Doctor(ctx, job)
	}
	return launcher.Run(ctx, job)
}

// settle does what the flags ask for once the job's size is known.
func (a *app) settle(job *launcher.Job) error {
	p, err := job.Plan()
	if err != nil {
		return err
	}
	instances := len(p.Instances)
	if err := a.launch.CheckFilters(p); err != nil {
		return err
	}
	if notice := a.launch.Ineffective(job); notice != "" {
		a.notice(notice)
	}
	if len(p.Spares) > 0 && job.MaxRestarts == 0 {
		a.notice("--spare-hosts has no effect without restarts; give --max-restarts")
	}
	if !job.Builtin && p.Replicas != instances {
		a.notice(fmt.Sprintf("WORLD_SIZE is %d, the number of instances; the %d replicas are in POPDIST_NUM_TOTAL_REPLICAS", instances, p.Replicas))
	}
	job.Tag = !job.Builtin && a.launch.Tag(instances, isTerminal(a.stdout))
	if a.launch.DryRun {
		return a.describe(job, p)
	}
	if a.launch.PrintTopology {
		fmt.Fprint(a.stderr, p.Topology())
	}
	return nil
}

func (a *app) describe(job *launcher.Job, p launcher.Plan) error {
	text := p.Describe()
	if a.launch.PrintTopology {
		text += "\n" + p.Topology()
	}
	if !job.Builtin && job.Command != nil {
		text += "\nEach instance runs: " + quote(job.Command) + "\n"
	}
	for _, program := range job.Programs {
		text += fmt.Sprintf("\nFor %s: %s\n", plural.Count(program.Instances, "instance"), quote(program.Command))
	}
	_, err := io.WriteString(a.stdout, text)
	return err
}

// quote writes a command so that a shell would read the same words.
func quote(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		words[i], _ = syntax.Quote(word, syntax.LangBash) // fails only for a NUL, which no argument holds
	}
	return strings.Join(words, " ")
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
