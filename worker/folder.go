package worker

import (
	"context"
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

const runsFolder = "runs"

// The files of a run's folder that this package writes itself.
const (
	configFile       = "config.yaml"
	outputsFile      = "outputs.safetensors"
	traceFile        = "trace.json"
	schemaFile       = "schema.json"
	transformersFile = "config.json"
	predictionsFile  = "predictions.csv"
	// ownerFile names the job that claimed the folder, whose later attempts may then enter it.
	ownerFile = ".job"
)

// claimFolder opens --out, unless it holds files that this job has no right to replace.
func (s *session) claimFolder(ctx context.Context) (*instance.Folder, error) {
	// A stop must not cut off the checkpoint that it asks for.
	folder, err := s.in.OpenFolder(context.WithoutCancel(ctx), s.Out)
	if err != nil {
		return nil, err
	}
	return folder, s.lead(ctx, func() error {
		owner, _ := readFile(folder, ownerFile, 1<<10) // Unreadable, it proves nothing.
		if s.in.Attempt() > 0 && string(owner) == s.in.Job() {
			return nil
		}
		if err := s.refuseUsed(folder); err != nil {
			return err
		}
		return writeFile(folder, ownerFile, []byte(s.in.Job()))
	})
}

// refuseUsed lets --resume into a training run, and nothing into a folder whose files
// only have the names of a run's, such as the user's own config.yaml.
func (s *session) refuseUsed(folder *instance.Folder) error {
	entries, err := folder.List(".")
	if err != nil {
		return err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.FileInfo) bool { return e.Name() == name })
	}
	committed, _, err := checkpoint.Store{Folder: folder}.Steps()
	if err != nil {
		return err
	}
	isRun := len(committed) > 0 || has(record.MetricsFile) && (has(ownerFile) || has(configFile))
	names := []string{
		configFile, record.WeightsFile, schemaFile, transformersFile, predictionsFile, record.MetricsFile, record.SummaryFile, checkpoint.Root,
	}
	switch i := slices.IndexFunc(names, has); {
	case i < 0, isRun && s.Resume:
		return nil
	case isRun && s.Mode == config.Training:
		return fault.Inputf("%s already holds a run (it has %s); add --resume to continue it, or choose another --out", s.Out, names[i])
	case isRun || has(predictionsFile):
		return fault.Inputf("%s already holds a run (it has %s); choose another --out", s.Out, names[i])
	default:
		return fault.Inputf("%s has a %s that no run of polaunch left there, and that this one might replace; choose another --out", s.Out, names[i])
	}
}

func readFile(folder *instance.Folder, name string, limit int64) ([]byte, error) {
	r, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	if r.Size() > limit {
		return nil, fault.Inputf("%s has %d bytes, and may have at most %d", filepath.Join(folder.Path(), name), r.Size(), limit)
	}
	return io.ReadAll(r)
}

func writeFile(folder *instance.Folder, name string, content []byte) error {
	return folder.Replace(name, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}
