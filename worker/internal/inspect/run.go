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

func (s printer) run(dir string) error {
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
	s.row("run", dir)
	if summary.Format == 0 {
		s.row("state", "running, or stopped before its end; train --resume continues a stopped run")
		s.row("steps", last.Step)
		if last.Step > 0 {
			s.row("last loss", number(last.Loss))
		}
		return s.checkpoints(dir)
	}
	s.summary(summary)
	if err := s.weights(dir, summary.WeightsSHA256); err != nil {
		return err
	}
	s.tables(summary.Tables)
	return s.checkpoints(dir)
}

func (s printer) summary(r record.Summary) {
	s.row("state", "finished")
	s.field("model", r.Model)
	s.field("parameters", count(r.Parameters))
	s.field("steps", count(r.Steps))
	s.field("best step", count(r.BestStep))
	s.field("samples", count(r.Samples))
	s.field("global batch", count(r.GlobalBatch))
	s.row("layout", r.Layout())
	if r.FinalLoss != nil {
		s.row("final loss", number(*r.FinalLoss))
	}
	for name, value := range r.All() {
		s.row(strings.ReplaceAll(name, "_", " "), number(value))
	}
	s.row("samples/s", record.Speed(r.SamplesPerSecond))
	s.row("restarts", r.Restarts)
	s.field("transport", r.Transport)
	s.field("kernels", r.Kernels)
	s.field("version", r.Version)
}

// weights holds the weights against the hash that the run recorded.
func (s printer) weights(dir, want string) error {
	if !record.Has(dir, record.WeightsFile) {
		s.field("weights sha256", want)
		return nil
	}
	return readIfPresent(dir, record.WeightsFile, func(r io.Reader) error {
		got, err := record.HashWeights(r)
		if err != nil {
			return err
		}
		if got != want {
			s.row("weights sha256", want+", but "+record.WeightsFile+" has changed to "+got)
		} else {
			s.row("weights sha256", want+" (verified)")
		}
		return nil
	})
}

func (s printer) tables(tables []record.Table) {
	if len(tables) > 0 {
		s.heading("table", "dimension", "cache mode", "rows", "evictions")
	}
	for _, t := range tables {
		s.row(t.Name, t.Dim, t.CacheMode, humanize.Comma(t.Rows), humanize.Comma(t.Evictions))
	}
}

func (s printer) checkpoints(run string) error {
	if !record.Has(run, checkpoint.Root) {
		return nil
	}
	entries, err := os.ReadDir(filepath.Join(run, checkpoint.Root))
	if len(entries) > 0 {
		s.heading("checkpoint", "size", "state")
	}
	for _, entry := range entries {
		name := filepath.Join(checkpoint.Root, entry.Name())
		dir := filepath.Join(run, name)
		if !record.Has(dir, checkpoint.ManifestFile) {
			s.row(name, "-", "incomplete")
		} else if m, err := checkpoint.Inspect(dir); err != nil {
			s.row(name, "-", strings.TrimPrefix(err.Error(), dir+": "))
		} else {
			s.row(name, checkpointSize(m), "verified")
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
