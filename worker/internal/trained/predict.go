package trained

import (
	"bytes"
	"context"
	"encoding/csv"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/models"
)

// MLP is a run's model on one replica. It is for one goroutine at a time.
type MLP struct {
	run
	device device.Device
	inputs *device.Inputs
}

// LoadMLP compiles and attaches the model of a run.
func LoadMLP(ctx context.Context, dir string) (*MLP, error) {
	r, err := open(dir, config.MLP)
	if err != nil {
		return nil, err
	}
	d, microBatches, err := device.CompileForward(r.config, models.Builtin(&r.config.Model, r.schema), config.Inference, 1)
	if err != nil {
		return nil, err
	}
	_, weights := d.EmptyWeights()
	if err = r.readWeights(d, weights); err == nil {
		err = d.Attach(ctx, replica.Device{})
	}
	if err == nil {
		err = d.SetWeights(weights)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return &MLP{r, d, d.NewInputs(microBatches, r.config.MicroBatch)}, nil
}

// Schema returns that of the training data.
func (m *MLP) Schema() data.Schema { return m.schema }

// Close frees the device.
func (m *MLP) Close() { m.device.Close() }

// File passes the outputs for each sample of a file to use, in order.
func (m *MLP) File(ctx context.Context, path string, use func(outputs []float32)) error {
	return m.predict(ctx, path, nil, m.config.Data.Spec, use)
}

// Rows is File for rows of cells by their columns' names. They go through the reader of files, so that they mean the same.
func (m *MLP) Rows(ctx context.Context, rows []map[string]string, use func(outputs []float32)) error {
	columns := m.schema.Inputs()
	var text bytes.Buffer
	w := csv.NewWriter(&text)
	for i, row := range rows {
		cells := []string{"row"} // A column with no name is not read, and keeps a row of missing values from being skipped.
		for _, c := range columns {
			cell, ok := row[c.Name]
			if cells = append(cells, cell); !ok && !c.LeftOut {
				return fault.Inputf("row %d (from 0) has no column %q; give a missing value as \"\"", i, c.Name)
			}
		}
		if i == 0 {
			names := []string{""}
			for _, c := range columns {
				names = append(names, c.Name)
			}
			_ = w.Write(names) // to memory
		}
		_ = w.Write(cells)
	}
	if w.Flush(); len(rows) == 0 {
		return nil
	}
	return m.predict(ctx, "rows", text.Bytes(), data.Spec{Header: new(true)}, use)
}

func (m *MLP) predict(ctx context.Context, path string, content []byte, spec data.Spec, use func([]float32)) error {
	set, err := data.LoadInference(path, content, spec, m.schema, nil, nil)
	if err != nil {
		return err
	}
	samples := m.inputs.Samples
	for first := 0; first < set.Len(); first += len(samples) {
		for i := range samples {
			samples[i] = min(first+i, set.Len()-1)
		}
		if err := (models.FileData{Set: set}).Fill(m.inputs.Batch, samples); err != nil {
			return err
		}
		out, err := m.device.Run(ctx, m.inputs.Batch)
		if err != nil {
			return err
		}
		for i := range min(len(samples), set.Len()-first) {
			outputs := device.Nth(out.Outputs[device.ScoresOutput].Float32, i, len(samples))
			if !kernel.Best().Finite(outputs) {
				return fault.Inputf("%s: sample %d gives scores that are not finite; look for a value far outside the training data's range", path, first+i+1)
			}
			use(slices.Clip(outputs))
		}
	}
	return nil
}
