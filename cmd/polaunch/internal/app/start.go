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

	"github.com/polaunch/polaunch/internal/launch"
	"github.com/polaunch/polaunch/internal/launch/plan"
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
			job := a.launch.Job(true)
			job.Doctor = true
			return a.start(c.Context, job, nil)
		},
	}
}

func (a *app) runProgram(c *cli.Context) (err error) {
	job := a.launch.Job(false)
	if job.Command, err = a.launch.Command(c.Args().Slice()); err != nil {
		return err
	}
	return a.start(c.Context, job, nil)
}

// start runs a job, or in a dry run describes it. Prepare, unless it is nil, adds
// whatever depends on the number of instances.
func (a *app) start(ctx context.Context, job launch.Spec, prepare func(*launch.Spec) error) error {
	job.Stdin, job.Stdout, job.Stderr, job.Log = a.stdin, a.stdout, a.stderr, a.log
	job.Settle = func(job *launch.Spec) error {
		if prepare != nil {
			if err := prepare(job); err != nil {
				return err
			}
		}
		return a.settle(job)
	}
	if a.launch.DryRun {
		return job.Settle(&job)
	}
	return launcher.Execute(ctx, job)
}

// settle does what the flags ask for once the job's size is known.
func (a *app) settle(job *launch.Spec) error {
	p, err := job.Place()
	if err != nil {
		return err
	}
	instances := len(p.Instances)
	if err := a.launch.CheckFilters(p); err != nil {
		return err
	}
	if notice := a.launch.Idle(job); notice != "" {
		a.log.Info().Msg(notice)
	}
	if len(p.Spares) > 0 && job.MaxRestarts == 0 {
		a.log.Info().Msg("--spare-hosts has no effect without restarts; give --max-restarts")
	}
	if !job.Builtin && p.Replicas != instances {
		a.log.Info().Msgf("WORLD_SIZE is %d, the number of instances; the %d replicas are in POPDIST_NUM_TOTAL_REPLICAS", instances, p.Replicas)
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

func (a *app) describe(job *launch.Spec, p plan.Plan) error {
	text := p.Describe()
	if a.launch.PrintTopology {
		text += "\n" + p.Topology()
	}
	if !job.Builtin && job.Command != nil {
		text += "\nEach instance runs: " + quote(job.Command) + "\n"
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
