package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"

	"github.com/polaunch/polaunch/worker/internal/report/page"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

const pageFile = "report.html"

// Result is what is known only at the end of a run.
type Result struct {
	Name      string // of the run's folder
	Summary   record.Summary
	Config    []byte            // config.yaml
	Timelines []*trace.Timeline // in order of replica
}

// Finish closes the recorder, then writes report.html and, last of all, summary.json.
func (r *Recorder) Finish(ctx context.Context, result Result) error {
	if err := r.Close(ctx); err != nil {
		return err
	}
	folder := r.options.Folder
	report := page.New(result.Name, result.Summary, string(result.Config), result.Timelines)
	if err := readLines(ctx, folder, record.MetricsFile, record.Steps, report.AddStep); err != nil {
		return err
	}
	if err := readLines(ctx, folder, record.EvaluationsFile, record.Evaluations, report.AddEvaluation); err != nil {
		return err
	}
	if err := folder.Write(ctx, pageFile, report.Write); err != nil {
		return fmt.Errorf("writing %s: %w", pageFile, err)
	}
	return WriteSummary(ctx, folder, result.Summary)
}

// WriteSummary writes summary.json alone, as an inference does.
func WriteSummary(ctx context.Context, folder Folder, summary record.Summary) error {
	if err := folder.Write(ctx, record.SummaryFile, summary.Write); err != nil {
		return fmt.Errorf("writing %s: %w", record.SummaryFile, err)
	}
	return nil
}

// readLines calls use with each line of a file that may be absent.
func readLines[T any](ctx context.Context, folder Folder, name string, parse func(io.Reader) iter.Seq2[T, error], use func(T)) error {
	file, err := folder.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	defer file.Close()
	for line, err := range parse(file) {
		if err != nil {
			return fmt.Errorf("reading %s: %w", name, err)
		}
		use(line)
	}
	return nil
}
