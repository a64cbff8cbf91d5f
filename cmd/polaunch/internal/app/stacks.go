package app

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher"
)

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
