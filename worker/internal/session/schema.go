package session

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/internal/synced"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

const maxSchemaBytes = 1 << 30

// StoredSchema gives every instance the schema of the weights that the job starts from, if they have one:
// those of --from, of the run that it resumes, or of model.init.
func (s *Session) StoredSchema(ctx context.Context) (models.Stored, error) {
	return Decide(ctx, s, func() (stored models.Stored, err error) {
		dir := s.From
		if s.Mode == config.Training {
			if dir = s.Out; !s.Resume || !s.hasCheckpoint(ctx) {
				return InitSchema(s.Config)
			}
		}
		stored = models.Stored{Path: filepath.Join(dir, record.SchemaFile), Resumed: s.Resume}
		folder, err := s.In.ReadFolder(ctx, dir)
		if err != nil {
			return stored, err
		}
		if stored.Text, err = ReadFile(folder, record.SchemaFile, maxSchemaBytes); s.Resume && errors.Is(err, fs.ErrNotExist) {
			return InitSchema(s.Config) // The checkpoint's fingerprint shows whether it is learnt alike again.
		} else if err != nil {
			err = fault.Inputf("%s: %w", stored.Path, err)
		}
		return stored, err
	})
}

// hasCheckpoint is false of a folder that cannot be read, which [Session.ClaimFolder] then reports.
func (s *Session) hasCheckpoint(ctx context.Context) bool {
	folder, err := s.In.ReadFolder(ctx, s.Out)
	if err != nil {
		return false
	}
	committed, _, _ := (&checkpoint.Store{Folder: folder}).Steps()
	return len(committed) > 0
}

// InitSchema reads the schema.json beside model.init, if there is one.
func InitSchema(cfg *config.Config) (stored models.Stored, err error) {
	weights, err := filepath.EvalSymlinks(synced.Path(cfg.Model.Init))
	if cfg.Model.Init == "" || err != nil { // Loading the weights says what is wrong.
		return stored, nil
	}
	for _, beside := range []string{cfg.Model.Init, weights} {
		stored.Path = filepath.Join(filepath.Dir(beside), record.SchemaFile)
		if stored.Text, err = os.ReadFile(synced.Path(stored.Path)); !errors.Is(err, fs.ErrNotExist) {
			stored.Hidden = hiddenWidths(weights)
			return stored, fault.Mark(fault.Input, err)
		}
	}
	return models.Stored{}, nil
}

// hiddenWidths returns those of the mlp in a file, or nil if it holds none.
func hiddenWidths(path string) (widths []int) {
	f, err := safetensors.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	for {
		bias, ok := f.Lookup(fmt.Sprintf("layers.%d.bias", len(widths)))
		if !ok {
			return widths[:max(len(widths)-1, 0)]
		}
		widths = append(widths, bias.Len())
	}
}
