package train

import (
	"context"
	"path/filepath"

	"github.com/polaunch/polaunch/worker/internal/report"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

// finish saves the last step, scores it, and writes the run's results.
func (t *trainer) finish(ctx context.Context) error {
	if err := t.writeOutputs(ctx); err != nil {
		return err
	}
	if err := t.checkpoint(ctx); err != nil {
		return err
	}
	scores, stop, err := t.evaluate(ctx)
	if err != nil {
		return err
	} else if stop != 0 {
		return t.stop(ctx, stop)
	}
	summary, err := t.Summarize(ctx, t.device, t.identity.Kernels, scores)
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
	if summary.WeightsSHA256, err = t.writeWeights(ctx); err != nil {
		return err
	}
	return t.Lead(ctx, func() error { return t.publish(ctx, summary, timelines) })
}

// publish writes the results. summary.json comes last, and only then the lines that announce them.
func (t *trainer) publish(ctx context.Context, summary record.Summary, timelines []*trace.Timeline) error {
	summary.Steps, summary.GlobalBatch, summary.FinalLoss = t.steps, t.Config.GlobalBatch, &t.loss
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
