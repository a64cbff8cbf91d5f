package report

import (
	"io"
	"iter"

	"github.com/polaunch/polaunch/launcher/instance"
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
func (r *Recorder) Finish(result Result) error {
	if err := r.Close(); err != nil {
		return err
	}
	folder := r.options.Folder
	report := page.New(result.Name, result.Summary, string(result.Config), result.Timelines)
	if err := readLines(folder, record.MetricsFile, record.Steps, report.AddStep); err != nil {
		return err
	}
	if err := readLines(folder, record.EvaluationsFile, record.Evaluations, report.AddEvaluation); err != nil {
		return err
	}
	if err := folder.Replace(pageFile, report.Write); err != nil {
		return err
	}
	return WriteSummary(folder, result.Summary)
}

// WriteSummary writes summary.json alone, as an inference does.
func WriteSummary(folder *instance.Folder, summary record.Summary) error {
	return folder.Replace(record.SummaryFile, summary.Write)
}

func readLines[T any](folder *instance.Folder, name string, parse func(io.Reader) iter.Seq2[T, error], use func(T)) error {
	return readIfPresent(folder, name, func(r io.Reader) error {
		for line, err := range parse(r) {
			if err != nil {
				return err
			}
			use(line)
		}
		return nil
	})
}
