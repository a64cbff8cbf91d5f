package app

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/launcher"
)

func (a *app) logsCommand() *cli.Command {
	return &cli.Command{
		Name: "logs", Usage: "print a job's output, while it runs or afterwards", ArgsUsage: "JOB", Description: aboutJob,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on until the job has ended", DisableDefaultText: true},
			&cli.IntFlag{Name: "instance", Usage: "show instance `I` alone", DefaultText: "all"},
		},
		Before: a.local(1, 1),
		Action: onJob(func(c *cli.Context, job launcher.Record) error {
			lines := wholeLines{out: [2]io.Writer{a.stdout, a.stderr}, unfinished: map[[2]int]launcher.Chunk{}}
			lines.tag = isTerminal(a.stdout) && !c.IsSet("instance") && job.Command[0] != "polaunch"
			err := job.Output(c.Bool("follow"), func(chunk launcher.Chunk) error {
				if c.IsSet("instance") && chunk.Instance != c.Int("instance") {
					return nil
				}
				return lines.write(chunk)
			})
			err = cmp.Or(err, lines.flush())
			if job, _ = launcher.Find(job.ID); job.Cause != "" && !c.IsSet("instance") {
				a.notice(job.Cause)
			}
			return err
		}),
	}
}

// wholeLines keeps the lines of different instances apart.
type wholeLines struct {
	out        [2]io.Writer
	tag        bool
	unfinished map[[2]int]launcher.Chunk
}

func (w *wholeLines) write(c launcher.Chunk) error {
	key, end := [2]int{c.Instance, c.Stream}, bytes.LastIndexAny(c.Data, "\r\n")+1
	rest := c
	c.Data, rest.Data = append(w.unfinished[key].Data, c.Data[:end]...), c.Data[end:]
	if end == 0 {
		c.Data, rest.Data = nil, append(c.Data, rest.Data...)
	}
	w.unfinished[key] = rest
	return w.print(c)
}

func (w *wholeLines) print(c launcher.Chunk) error {
	text := c.Data
	if w.tag && c.Instance >= 0 {
		text = nil
		for line := range bytes.Lines(c.Data) {
			text = fmt.Appendf(text, "[%s:%d] %s", c.Host, c.Instance, line)
		}
	}
	_, err := w.out[(c.Stream+1)%2].Write(text)
	return err
}

func (w *wholeLines) flush() (err error) {
	for _, key := range slices.SortedFunc(maps.Keys(w.unfinished), func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }) {
		if c := w.unfinished[key]; len(c.Data) > 0 {
			c.Data = append(c.Data, '\n')
			err = cmp.Or(err, w.print(c))
		}
	}
	return err
}
