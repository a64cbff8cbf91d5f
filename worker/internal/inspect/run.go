package inspect

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

func (p printer) run(dir string) error {
	var (
		last    record.Step
		summary record.Summary
	)
	if err := readIfPresent(dir, record.MetricsFile, func(r io.Reader) error {
		return record.EachSound(record.Steps(r), func(step record.Step) { last = step })
	}); err != nil {
		return err
	}
	if err := readIfPresent(dir, record.SummaryFile, func(r io.Reader) (err error) {
		summary, err = record.ReadSummary(r)
		return err
	}); err != nil {
		return err
	}
	p.row("run", dir)
	if summary.Format == 0 {
		p.row("state", "running, or stopped before its end; train --resume continues a stopped run")
		p.row("steps", last.Step)
		if last.Step > 0 {
			p.row("last loss", number(last.Loss))
		}
		return p.checkpoints(dir)
	}
	p.summary(summary)
	if err := p.weights(dir, summary.WeightsSHA256); err != nil {
		return err
	}
	p.tables(summary.Tables)
	return p.checkpoints(dir)
}

func (p printer) summary(r record.Summary) {
	p.row("state", "finished")
	p.field("model", r.Model)
	p.field("parameters", count(r.Parameters))
	p.field("steps", count(r.Steps))
	p.field("best step", count(r.BestStep))
	p.field("samples", count(r.Samples))
	p.field("global batch", count(r.GlobalBatch))
	p.row("layout", r.Layout())
	if r.FinalLoss != nil {
		p.row("final loss", number(*r.FinalLoss))
	}
	for name, value := range r.All() {
		p.row(strings.ReplaceAll(name, "_", " "), number(value))
	}
	p.row("samples/s", record.Speed(r.SamplesPerSecond))
	p.row("restarts", r.Restarts)
	p.field("transport", r.Transport)
	p.field("kernels", r.Kernels)
	p.field("version", r.Version)
}

// weights holds the weights against the hash that the run recorded.
func (p printer) weights(dir, want string) error {
	if !record.Has(dir, record.WeightsFile) {
		p.field("weights sha256", want)
		return nil
	}
	return readIfPresent(dir, record.WeightsFile, func(r io.Reader) error {
		got, err := record.HashWeights(r)
		if err != nil {
			return err
		}
		if got != want {
			p.row("weights sha256", want+", but "+record.WeightsFile+" has changed to "+got)
		} else {
			p.row("weights sha256", want+" (verified)")
		}
		return nil
	})
}

func (p printer) tables(tables []record.Table) {
	if len(tables) > 0 {
		p.heading("table", "dimension", "cache mode", "rows", "evictions")
	}
	for _, t := range tables {
		p.row(t.Name, t.Dim, t.CacheMode, humanize.Comma(t.Rows), humanize.Comma(t.Evictions))
	}
}

func (p printer) checkpoints(run string) error {
	if !record.Has(run, checkpoint.Root) {
		return nil
	}
	entries, err := os.ReadDir(filepath.Join(run, checkpoint.Root))
	if len(entries) > 0 {
		p.heading("checkpoint", "size", "state")
	}
	for _, entry := range entries {
		name := filepath.Join(checkpoint.Root, entry.Name())
		dir := filepath.Join(run, name)
		if !record.Has(dir, checkpoint.ManifestFile) {
			p.row(name, "-", "incomplete")
		} else if m, err := checkpoint.Inspect(dir); err != nil {
			p.row(name, "-", strings.TrimPrefix(err.Error(), dir+": "))
		} else {
			p.row(name, checkpointSize(m), "verified")
		}
	}
	return err
}

func readIfPresent(dir, name string, read func(io.Reader) error) error {
	if !record.Has(dir, name) {
		return nil
	}
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := read(file); err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	return nil
}

func number(x float64) string { return fmt.Sprintf("%.6g", x) }

// count is empty for 0, which a summary uses for what does not apply.
func count[T int | int64](n T) string {
	if n == 0 {
		return ""
	}
	return humanize.Comma(int64(n))
}
