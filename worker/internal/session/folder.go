package session

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// ownerFile names the job that claimed the folder, whose later attempts may then enter it.
const ownerFile = ".job"

// ClaimFolder opens --out, unless it holds files that this job has no right to replace.
func (s *Session) ClaimFolder(ctx context.Context) (*instance.Folder, error) {
	// A stop must not cut off the checkpoint that it asks for.
	folder, err := s.In.OpenFolder(context.WithoutCancel(ctx), s.Out)
	if err != nil {
		return nil, err
	}
	return folder, s.Lead(ctx, func() error {
		owner, _ := ReadFile(folder, ownerFile, 1<<10) // Unreadable, it proves nothing.
		if s.In.Attempt() > 0 && string(owner) == s.In.Job() {
			return nil
		}
		if err := s.refuseUsed(folder); err != nil {
			return err
		}
		return WriteFile(folder, ownerFile, []byte(s.In.Job()))
	})
}

// refuseUsed lets --resume into a training run, and nothing into a folder whose files
// only have the names of a run's, such as the user's own config.yaml.
func (s *Session) refuseUsed(folder *instance.Folder) error {
	entries, err := folder.List(".")
	if err != nil {
		return err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.FileInfo) bool { return e.Name() == name })
	}
	committed, _, err := (&checkpoint.Store{Folder: folder}).Steps()
	if err != nil {
		return err
	}
	isRun := len(committed) > 0 || has(record.MetricsFile) && (has(ownerFile) || has(record.ConfigFile))
	names := []string{
		record.ConfigFile, record.WeightsFile, record.SchemaFile, record.TransformersFile, record.PredictionsFile, record.MetricsFile, record.SummaryFile, checkpoint.Root,
	}
	switch i := slices.IndexFunc(names, has); {
	case i < 0, isRun && s.Resume:
		return nil
	case isRun && s.Mode == config.Training:
		return fault.Inputf("%s already holds a run (it has %s); add --resume to continue it, or choose another --out", s.Out, names[i])
	case isRun || has(record.PredictionsFile):
		return fault.Inputf("%s already holds a run (it has %s); choose another --out", s.Out, names[i])
	default:
		return fault.Inputf("%s has a %s that no run of polaunch left there, and that this one might replace; choose another --out", s.Out, names[i])
	}
}

// ReadFile returns a file of at most limit bytes.
func ReadFile(folder *instance.Folder, name string, limit int64) ([]byte, error) {
	r, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	if r.Size() > limit {
		return nil, fault.Inputf("%s has %d bytes, and may have at most %d", filepath.Join(folder.Path(), name), r.Size(), limit)
	}
	return io.ReadAll(r)
}

// WriteFile replaces a file.
func WriteFile(folder *instance.Folder, name string, content []byte) error {
	return folder.Replace(name, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// ReadSummary returns a run's summary, or the zero one if the folder has none.
func ReadSummary(folder *instance.Folder) (summary record.Summary, err error) {
	r, err := folder.Open(record.SummaryFile)
	if err == nil {
		summary, err = record.ReadSummary(r)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return summary, fault.Inputf("%s: %w", filepath.Join(folder.Path(), record.SummaryFile), err)
	}
	return summary, nil
}
