package app

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher"
)

const aboutJob = "JOB is a job's --name, or its id or the start of one."

// onJob makes the action of a command whose first operand names a job.
func onJob(action func(*cli.Context, launcher.Record) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		job, err := launcher.Find(c.Args().First())
		if err != nil {
			return err
		}
		return action(c, job)
	}
}

func (a *app) waitCommand() *cli.Command {
	return &cli.Command{
		Name: "wait", Usage: "wait for a job's end, and exit with its code", ArgsUsage: "JOB", Description: aboutJob,
		Before: a.local(1, 1),
		Action: onJob(func(_ *cli.Context, job launcher.Record) error {
			if job = job.Wait(); job.Code != 0 {
				return &launcher.Error{Code: job.Code, Report: job.Cause}
			}
			return nil
		}),
	}
}

func (a *app) stopCommand() *cli.Command {
	return &cli.Command{
		Name: "stop", Usage: "end a job as SIGTERM does, and return when nothing is left", ArgsUsage: "JOB", Description: aboutJob,
		Before: a.local(1, 1),
		Action: onJob(func(_ *cli.Context, job launcher.Record) error { return launcher.Stop(job) }),
	}
}

func (a *app) hostsCommand() *cli.Command {
	return &cli.Command{
		Name: "hosts", Usage: "move a running job onto a host, or off one", ArgsUsage: "JOB add|remove HOST",
		Description: "The instances start again on the new hosts, from the last snapshot. " + aboutJob,
		Before:      a.local(3, 3),
		Action: onJob(func(c *cli.Context, job launcher.Record) error {
			switch verb, host := c.Args().Get(1), c.Args().Get(2); verb {
			case "add":
				return launcher.AddHost(job, host)
			case "remove":
				return launcher.RemoveHost(job, host)
			}
			return fault.Inputf("usage: polaunch hosts %s", c.Command.ArgsUsage)
		}),
	}
}

func (a *app) stacksCommand() *cli.Command {
	return &cli.Command{
		Name:        "stacks",
		Usage:       "show where a running job's instances are, in Python or Go",
		ArgsUsage:   "[JOB]",
		Description: "Equal stacks are shown once. " + aboutJob + " It may be left out if only one job runs.",
		Before:      a.local(0, 1),
		Action: func(c *cli.Context) error {
			jobs, err := launcher.Status()
			if err != nil {
				return err
			}
			job, err := findJob(jobs, c.Args().First())
			if err != nil {
				return err
			}
			text, err := launcher.Stacks(job.ID)
			fmt.Fprint(a.stdout, text)
			return err
		},
	}
}

// findJob looks among the running jobs, which need not have a record.
func findJob(jobs []launcher.JobStatus, id string) (launcher.JobStatus, error) {
	if i := slices.IndexFunc(jobs, func(job launcher.JobStatus) bool { return job.Name == id }); i >= 0 && id != "" {
		return jobs[i], nil
	}
	jobs = slices.DeleteFunc(jobs, func(job launcher.JobStatus) bool { return !strings.HasPrefix(job.ID, id) })
	if len(jobs) != 1 {
		return launcher.JobStatus{}, fault.Inputf("%d running jobs have an id that starts with %q; polaunch status lists them all", len(jobs), id)
	}
	return jobs[0], nil
}
