package train

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/session"
)

// archiveFinished copies a finished run to finished/step-N before a resume trains on, since
// nothing says that the weights to come are better. The copy is a run's folder like any other.
func (t *trainer) archiveFinished() error {
	has := func(name string) bool {
		_, err := t.folder.Stat(name)
		return err == nil
	}
	summary, _ := session.ReadSummary(t.folder) // Weights with no readable summary are worth keeping too.
	switch {
	case !has(record.WeightsFile):
		return nil
	case t.step == t.steps && (summary.Steps == t.step || !has(record.SummaryFile)): // The same weights are written again.
		return nil
	case !has(record.SummaryFile) && has(record.FinishedFolder): // An earlier attempt made the copy.
		return nil
	}
	first := path.Join(record.FinishedFolder, path.Base(checkpoint.Dir(summary.Steps)))
	dir := first
	for n := 2; has(path.Join(dir, record.WeightsFile)); n++ {
		dir = fmt.Sprintf("%s.%d", first, n)
	}
	parts, err := t.folder.List(checkpoint.Dir(summary.Steps))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var names []string
	for _, part := range parts {
		names = append(names, path.Join(checkpoint.Dir(summary.Steps), part.Name()))
	}
	for name := range t.model.Files {
		names = append(names, name)
	}
	// The weights come last, and so mark a complete copy.
	for _, name := range append(names, record.ConfigFile, record.MetricsFile,
		record.EvaluationsFile, record.ValidationFile, record.OutputsFile, record.PageFile, record.SummaryFile, record.WeightsFile) {
		r, err := t.folder.Open(name)
		if err == nil {
			err = t.folder.Replace(path.Join(dir, name), func(w io.Writer) error {
				_, err := io.Copy(w, r)
				return err
			})
		} else if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return fmt.Errorf("keep a copy of the finished run: %w", err)
		}
	}
	t.Notef("kept the finished run in %s", path.Join(t.Out, dir))
	if err := errors.Join(t.folder.Sync(record.FinishedFolder), t.folder.Sync(".")); err != nil {
		return err
	}
	return t.folder.RemoveAll(record.SummaryFile)
}
