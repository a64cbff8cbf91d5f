package worker

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

const runsFolder = "runs"

// The files of a run's folder that this package writes itself.
const (
	configFile       = "config.yaml"
	weightsFile      = "model.safetensors"
	outputsFile      = "outputs.safetensors"
	traceFile        = "trace.json"
	schemaFile       = "schema.json"
	transformersFile = "config.json"
	predictionsFile  = "predictions.csv"
	// ownerFile names the job that claimed the folder, whose later attempts may then enter it.
	ownerFile = ".job"
)

// claimFolder opens --out, unless it holds a run that this job has no right to.
func (s *session) claimFolder(ctx context.Context) (*instance.Folder, error) {
	// A stop must not cut off the checkpoint that it asks for.
	folder, err := s.in.OpenFolder(context.WithoutCancel(ctx), s.Out)
	if err != nil {
		return nil, err
	}
	return folder, s.lead(ctx, func() error {
		owner, _ := readFile(folder, ownerFile, 1<<10) // Unreadable, it proves nothing.
		if s.Resume || s.in.Attempt() > 0 && string(owner) == s.in.Job() {
			return nil
		}
		if err := s.refuseRun(folder); err != nil {
			return err
		}
		return writeFile(folder, ownerFile, []byte(s.in.Job()))
	})
}

func (s *session) refuseRun(folder *instance.Folder) error {
	advice := "add --resume to continue it, or choose another --out"
	if s.Mode == config.Inference {
		advice = "choose another --out"
	}
	for _, name := range []string{
		configFile, weightsFile, schemaFile, transformersFile, predictionsFile, record.MetricsFile, record.SummaryFile, checkpoint.Root,
	} {
		if _, err := folder.Stat(name); err == nil {
			return fault.Inputf("%s already holds a run (it has %s); %s", s.Out, name, advice)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// companionFiles returns what other programs need, beside the weights, to use a built-in model.
func companionFiles(m config.Model, schema data.Schema) (files map[string][]byte, err error) {
	files = map[string][]byte{}
	if files[schemaFile], err = json.Marshal(schema); err == nil && m.Type == config.GPT2 {
		files[transformersFile], err = models.TransformersConfig(m)
	}
	return files, err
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
