package app

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/launcher"
)

func (a *app) statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "list your running jobs, or one job's instances",
		ArgsUsage:   "[JOB]",
		Description: "It sees the jobs that you launched from this machine. " + aboutJob,
		Flags:       []cli.Flag{jsonFlag("instance, and each ended job"), &cli.BoolFlag{Name: "all", Usage: "add the jobs that have ended", DisableDefaultText: true}},
		Before:      a.local(0, 1),
		Action: func(c *cli.Context) error {
			jobs, err := launcher.Status()
			if err != nil {
				return err
			}
			id, asJSON := c.Args().First(), c.Bool("json")
			if record, err := launcher.Find(id); err == nil && !record.Running {
				return a.printEnded([]launcher.Record{record}, asJSON)
			}
			if err := a.printStatus(jobs, id, asJSON); err != nil || id != "" || !c.Bool("all") {
				return err
			}
			records, err := launcher.Records()
			if len(jobs) > 0 && !asJSON {
				fmt.Fprintln(a.stdout)
			}
			return cmp.Or(err, a.printEnded(slices.DeleteFunc(records, func(r launcher.Record) bool { return r.Running }), asJSON))
		},
	}
}

func (a *app) printStatus(jobs []launcher.JobStatus, id string, asJSON bool) error {
	if id != "" {
		job, err := findJob(jobs, id)
		if err != nil {
			return err
		}
		jobs = []launcher.JobStatus{job}
	}
	if asJSON {
		return printInstancesJSON(a.stdout, jobs)
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	switch {
	case len(jobs) == 0:
		a.notice("no job is running")
	case id == "":
		printJobs(table, jobs)
	default:
		printJobs(table, jobs)
		fmt.Fprintln(table)
		printInstances(table, jobs[0])
	}
	return table.Flush()
}

func printInstancesJSON(w io.Writer, jobs []launcher.JobStatus) error {
	encoder := json.NewEncoder(w)
	for _, job := range jobs {
		for _, in := range job.Instances {
			if err := encoder.Encode(in); err != nil {
				return err
			}
		}
	}
	return nil
}

func printJobs(table io.Writer, jobs []launcher.JobStatus) {
	fmt.Fprintln(table, "JOB\tNAME\tPID\tAGE\tINSTANCES\tRESTARTS\tSTEP\tSNAPSHOT\tDIRECTORY\tCOMMAND")
	for _, job := range jobs {
		step := job.Snapshot // which may be newer than the last word from the instances
		for _, in := range job.Instances {
			step = max(step, in.Step)
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%v\t%d\t%d\t%d\t%d\t%s\t%s\n", job.ID, job.Name, job.PID, time.Since(job.Started).Round(time.Second),
			len(job.Instances), job.Restarts, step, job.Snapshot, quote([]string{job.Dir}), shorten(quote(job.Command), 200))
	}
}

func printInstances(table io.Writer, job launcher.JobStatus) {
	fmt.Fprintln(table, "INSTANCE\tHOST\tPID\tSTEP\tSAMPLES/S\tSTATE")
	for _, in := range job.Instances {
		state := in.State
		if in.Operation != "" {
			state += " in " + in.Operation
		}
		if len(in.WaitsFor) > 0 {
			state += " for instance " + strings.Trim(fmt.Sprint(in.WaitsFor), "[]")
		}
		fmt.Fprintf(table, "%d\t%s\t%d\t%d\t%.0f\t%s\n", in.Instance, in.Host, in.PID, in.Step, in.SamplesPerSecond, state)
	}
}

func (a *app) printEnded(records []launcher.Record, asJSON bool) error {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	if !asJSON && len(records) > 0 {
		fmt.Fprintln(table, "JOB\tNAME\tSTARTED\tRESTARTS\tCODE\tCOMMAND\tCAUSE")
	}
	for _, r := range records {
		if cause, _, _ := strings.Cut(r.Cause, "\n"); !asJSON {
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%s\t%s\n", r.ID, r.Name, r.Started.Local().Format(time.DateTime), r.Restarts, r.Code,
				shorten(quote(r.Command), 60), shorten(strings.TrimSuffix(cause, "; its last lines on stderr:"), 200))
		} else if err := json.NewEncoder(a.stdout).Encode(r); err != nil {
			return err
		}
	}
	return table.Flush()
}

// shorten cuts text to a column's width, and shows that it did.
func shorten(text string, width int) string {
	if utf8.RuneCountInString(text) <= width {
		return text
	}
	return fmt.Sprintf("%.*s…", width-1, text)
}
