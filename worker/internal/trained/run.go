// Package trained uses a finished run in this process, with no job: it predicts rows of a table, and generates text.
package trained

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// CheckFinished refuses a folder that does not hold a run's final weights.
func CheckFinished(dir string) error {
	switch {
	case record.Unfinished(dir):
		return fault.Inputf("%s: that run is going on, or stopped before its end, so its final weights do not exist yet; "+
			"to finish a stopped run, use train --resume --out %[1]s", dir)
	case !record.Has(dir, record.WeightsFile):
		return fault.Inputf("name the folder of a finished run: there is no %s", filepath.Join(dir, record.WeightsFile))
	}
	return nil
}

// run is a finished run's description.
type run struct {
	dir    string
	config *config.Config
	schema data.Schema
}

// open reads a run whose model must be of the given type.
func open(dir, modelType string) (r run, err error) {
	if err := CheckFinished(dir); err != nil {
		return r, err
	}
	source, err := config.NewSource(filepath.Join(dir, record.ConfigFile), []string{"replication_factor=1", "micro_batch=32"})
	if err != nil {
		return r, err
	}
	r.dir, source.Recorded = dir, true
	if r.config, err = config.Load(source, config.Inference); err != nil {
		return r, err
	} else if r.config.Model.Type != modelType {
		return r, fault.Inputf("%s holds a model of type %s, and this needs one of type %s; use polaunch infer", dir, r.config.Model.Type, modelType)
	}
	stored := models.Stored{Path: filepath.Join(dir, record.SchemaFile)}
	if stored.Text, err = os.ReadFile(stored.Path); err != nil {
		return r, fault.Mark(fault.Input, err)
	}
	r.schema, err = stored.Schema(r.config)
	return r, err
}

// readWeights fills weights from the run's, unless those have changed since it ended.
func (r run) readWeights(d device.Device, weights []replica.Weight) error {
	var summary record.Summary
	if file, err := os.Open(filepath.Join(r.dir, record.SummaryFile)); err == nil {
		defer file.Close()
		if summary, err = record.ReadSummary(file); err != nil {
			return fault.Inputf("%s: %w", file.Name(), err)
		}
	}
	file, err := os.Open(filepath.Join(r.dir, record.WeightsFile))
	if err != nil {
		return fault.Mark(fault.Input, err)
	}
	defer file.Close()
	hash, err := record.HashWeights(file)
	info, errStat := file.Stat()
	if err = cmp.Or(err, errStat, summary.CheckWeights(r.dir, hash)); err != nil {
		return err
	}
	f, err := safetensors.NewFile(file, info.Size())
	if err != nil {
		return fault.Inputf("%s: %w", file.Name(), err)
	}
	return d.ReadWeights(file.Name(), f, f.Tensors, weights)
}
