package session

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica/onnx"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// FindModule sets the task's ModuleFile, if the model has one, and checks it. It runs on the launcher's machine.
// A run's own copy comes first, so that exporting again does not change a run that exists.
func (t *Task) FindModule(cfg *config.Config) (_ *models.Module, err error) {
	path, run := cfg.Model.File, t.From
	if path == "" {
		return nil, nil
	}
	if t.Resume && record.Has(t.Out, checkpoint.Root) {
		run = t.Out
	}
	if kept := filepath.Join(t.Source.Abs(run), record.ModuleFolder); run != "" && record.Has(kept, filepath.Base(path)) {
		path = filepath.Join(kept, filepath.Base(path))
	}
	if t.ModuleFile, err = filepath.EvalSymlinks(path); err != nil {
		return nil, cfg.Explain(fault.Inputf("model.file: %w", err))
	}
	return models.OpenModule(cfg, t.ModuleFile)
}

// Module fetches the task's model from the launcher's machine, once for each host. It is nil for a built-in one.
func (s *Session) Module(ctx context.Context) (*models.Module, error) {
	if s.ModuleFile == "" {
		return nil, nil
	}
	file, err := onnx.Read(s.ModuleFile, func(name string, limit int64) ([]byte, error) {
		return s.In.Shared(ctx, fmt.Sprintf("module-%x", sha256.Sum224([]byte(name))), func(w io.Writer) error {
			folder, err := s.In.ReadFolder(ctx, filepath.Dir(s.ModuleFile))
			if err != nil {
				return err
			}
			r, err := folder.Open(name)
			if err == nil {
				_, err = io.Copy(w, io.LimitReader(r, limit))
			}
			return err
		})
	})
	m, err := models.NewModule(s.Config, file, err)
	if err != nil {
		return nil, err
	}
	return m, s.In.Agree(ctx, instance.Fingerprint{Name: "the model", Value: m.Fingerprint(), Source: s.ModuleFile})
}
