package train

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// holdOutputs comes before a call of n steps. With every_n, a call of fewer than N steps returns
// nothing, so the outputs before it are copied out of the memory that it reuses.
func (t *trainer) holdOutputs(n int) {
	switch {
	case n >= t.Config.OutputEvery:
		t.held = nil
	case t.held == nil && t.results != nil:
		t.held = replica.Arrays{}
		for name, a := range t.results.Outputs {
			a.Shape, a.Float32, a.Int32 = slices.Clone(a.Shape), slices.Clone(a.Float32), slices.Clone(a.Int32)
			t.held[name] = a
		}
	}
}

// announceShortCalls says, before the first step, if every_n will get nothing. No call is longer than a run's first.
func (t *trainer) announceShortCalls() {
	if longest := t.callLength(0); t.Tables == nil && longest < t.Config.OutputEvery {
		t.Notef("there will be no %s: output_every is %d, but the run's length, checkpoints or evaluations end each call within %s",
			record.OutputsFile, t.Config.OutputEvery, plural.Count(longest, "step"))
		t.noOutputs = true
	}
}

// writeOutputs saves the last outputs that a call returned, if the config asks for outputs.
// Each has the shape that [replica.Results] describes, with all the job's replicas on the axis R.
//
// It comes before the last checkpoint, after which no attempt would make that call again.
func (t *trainer) writeOutputs(ctx context.Context) error {
	if !device.KeepsOutputs(t.Config) || t.results == nil {
		return nil
	}
	var tensors []safetensors.Tensor
	outputs := maps.Clone(t.results.Outputs)
	maps.Copy(outputs, t.held)
	delete(outputs, models.RowsOutput)
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if t.Config.OutputMode == "every_n" && outputs[name].Shape[0] == 0 {
			return t.omitOutputs(ctx)
		}
		tensor, err := t.gatherOutput(ctx, name, outputs[name])
		if err != nil {
			return err
		}
		tensors = append(tensors, tensor)
	}
	return t.Lead(ctx, func() error {
		return t.folder.Replace(record.OutputsFile, func(w io.Writer) error { return safetensors.Write(w, tensors, nil) })
	})
}

// omitOutputs is for an attempt with no call of N steps. A file from before a resume would pass for its result.
func (t *trainer) omitOutputs(ctx context.Context) error {
	if !t.noOutputs {
		t.Notef("no %s: output_every is %d, and no call after step %d had that many steps", record.OutputsFile, t.Config.OutputEvery, t.firstStep)
	}
	return t.Lead(ctx, func() error { return t.folder.RemoveAll(record.OutputsFile) })
}

// gatherOutput joins all instances' arrays along the axis of the replicas. Only the leader gets the data.
func (t *trainer) gatherOutput(ctx context.Context, name string, a replica.Array) (safetensors.Tensor, error) {
	tensor, mine := safetensors.Float32(name, slices.Clone(a.Shape), nil), safetensors.Bytes(a.Float32)
	if a.Int32 != nil {
		tensor.DType, mine = safetensors.I32, safetensors.Bytes(a.Int32)
	}
	axis := 0
	if mode := t.Config.OutputMode; mode == "all" || mode == "every_n" {
		axis = 2
	}
	instances, rows := t.In.Count(), device.Elements(a.Shape[:axis])
	tensor.Shape[axis] *= instances
	if !t.Leader() {
		return tensor, collective.Gather(ctx, t.Peers, nil, mine, 0)
	}
	all := make([]byte, len(mine)*instances)
	err := collective.Gather(ctx, t.Peers, all, mine, 0)
	for row := range rows {
		for i := range instances {
			tensor.Data = append(tensor.Data, device.Nth(device.Nth(all, i, instances), row, rows)...)
		}
	}
	return tensor, err
}
