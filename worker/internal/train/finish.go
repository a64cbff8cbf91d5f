package train

import (
	"context"
	"path/filepath"
	"syscall"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/report"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

// finish saves the last step, chooses the weights to keep, scores them, and writes the run's results.
func (t *trainer) finish(ctx context.Context) error {
	if err := t.writeOutputs(ctx); err != nil {
		return err
	}
	if err := t.checkpoint(ctx); err != nil {
		return err
	}
	weights, result, stop, err := t.finalWeights(ctx)
	if err != nil {
		return err
	} else if stop != 0 {
		return t.stop(ctx, stop)
	}
	summary, err := t.Summarize(ctx, t.device, t.identity.Kernels, result)
	if err != nil {
		return err
	}
	timelines, err := t.gatherTimelines(ctx)
	if err != nil {
		return err
	}
	if summary.Tables, err = t.Tables.Figures(ctx); err != nil {
		return err
	}
	if summary.WeightsSHA256, err = t.writeWeights(ctx, weights); err != nil {
		return err
	}
	return t.Lead(ctx, func() error { return t.publish(ctx, summary, timelines) })
}

// finalWeights returns the final weights and their scores. Its validation comes after the last checkpoint,
// so that a longer run which resumes from there chooses as an unbroken one would.
func (t *trainer) finalWeights(ctx context.Context) (weights []replica.Weight, result record.Result, stop syscall.Signal, err error) {
	weights = t.device.LocalWeights(0)
	var validation record.Result
	if t.model.Validation != nil {
		if stop, err = t.validate(ctx); err != nil || stop != 0 {
			return nil, result, stop, err
		}
		if weights, err = t.joinShares(ctx, t.selection.best); err != nil {
			return nil, result, 0, err
		}
		if validation, stop, err = t.score(ctx, weights, t.model.Validation); err != nil || stop != 0 {
			return nil, result, stop, err
		}
	}
	result, stop, err = t.evaluate(ctx, weights)
	return weights, result.WithValidation(validation), stop, err
}

// publish writes the results. summary.json comes last, and only then the lines that announce them.
func (t *trainer) publish(ctx context.Context, summary record.Summary, timelines []*trace.Timeline) error {
	summary.Steps, summary.BestStep, summary.GlobalBatch, summary.FinalLoss = t.steps, t.selection.BestStep, t.Config.GlobalBatch, &t.loss
	summary.SamplesPerSecond = t.speed.stepsPerSecond() * float64(t.Config.GlobalBatch)
	result := report.Result{Name: filepath.Base(t.folder.Path()), Summary: summary, Config: []byte(t.identity.Config), Timelines: timelines}
	if err := t.writeTrace(ctx, timelines); err != nil {
		return err
	}
	if err := t.recorder.Finish(result); err != nil {
		return err
	}
	t.PrintResults(summary)
	return nil
}
