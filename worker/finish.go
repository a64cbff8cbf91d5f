package worker

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/phrase"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/worker/internal/config"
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
	summary, err := t.summarize(ctx, t.device, t.identity.Kernels, scores)
	if err != nil {
		return err
	}
	timelines, err := t.gatherTimelines(ctx)
	if err != nil {
		return err
	}
	if summary.Tables, err = t.tables.Figures(ctx); err != nil {
		return err
	}
	if summary.WeightsSHA256, err = t.writeWeights(ctx); err != nil {
		return err
	}
	return t.lead(ctx, func() error { return t.publish(ctx, summary, timelines) })
}

// publish writes the results. summary.json comes last, and only then the lines that announce them.
func (t *trainer) publish(ctx context.Context, summary record.Summary, timelines []*trace.Timeline) error {
	summary.Steps, summary.GlobalBatch, summary.FinalLoss = t.steps, t.cfg.GlobalBatch, &t.loss
	summary.SamplesPerSecond = t.speed.stepsPerSecond() * float64(t.cfg.GlobalBatch)
	result := report.Result{Name: filepath.Base(t.folder.Path()), Summary: summary, Config: []byte(t.identity.Config), Timelines: timelines}
	if err := t.writeTrace(ctx, timelines); err != nil {
		return err
	}
	if err := t.recorder.Finish(result); err != nil {
		return err
	}
	t.printResults(summary)
	return nil
}

// summarize fills in what the summaries of training and inference have in common.
func (s *session) summarize(ctx context.Context, d device, kernels string, scores record.Scores) (record.Summary, error) {
	sent, err := s.sent(ctx)
	if err != nil {
		return record.Summary{}, err
	}
	stateBytes := []int64{int64(d.Stats().OptimizerStateBytes)}
	err = collective.AllReduce(ctx, s.peers, stateBytes, collective.Max)
	return record.Summary{
		Version: version.Release, Model: s.cfg.Model.Type, Parameters: int64(d.parameters()),
		Hosts: s.in.Hosts(), Instances: s.in.Count(), Replicas: s.in.Replicas(), Restarts: s.in.Attempt(),
		Scores: scores, Transport: string(s.in.Transport()), Kernels: kernels,
		BytesSent: sent, OptimizerStateBytesPerReplica: stateBytes[0],
	}, err
}

// printResults prints a run's last lines.
func (s *session) printResults(summary record.Summary) {
	var text strings.Builder
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-14s %s\n", label, fmt.Sprintf(format, args...))
	}
	if summary.FinalLoss != nil {
		line("final loss", "%.4g", *summary.FinalLoss)
	}
	if summary.TestLoss != nil {
		line("test loss", "%.4g", *summary.TestLoss)
	}
	if summary.TestAccuracy != nil {
		line("test accuracy", "%.2f%%", 100**summary.TestAccuracy)
	}
	if summary.TestAUC != nil {
		line("test AUC", "%.4f", *summary.TestAUC)
	}
	var rows int64
	for _, table := range summary.Tables {
		rows += table.Rows
	}
	if len(summary.Tables) > 0 {
		line("embeddings", "%s rows in %s", humanize.Comma(rows), phrase.Count(len(summary.Tables), "table"))
	}
	line("speed", "%s samples/s", record.Speed(summary.SamplesPerSecond))
	line("transport", "%s", describeTraffic(summary))
	line("weights", "sha256 %s", summary.WeightsSHA256)
	if s.Mode == config.Inference {
		line("predictions", "%s, in %s", phrase.Count(summary.Samples, "sample"), filepath.Join(s.Out, predictionsFile))
	}
	line("folder", "%s", s.Out)
	fmt.Print(text.String())
}

func describeTraffic(summary record.Summary) string {
	var used []string
	for _, way := range []struct {
		name  string
		bytes int64
	}{{"shared memory", summary.BytesSent.SHM}, {"NATS", summary.BytesSent.NATS}, {"TCP", summary.BytesSent.TCP}} {
		if way.bytes > 0 {
			used = append(used, fmt.Sprintf("%s over %s", humanize.IBytes(uint64(way.bytes)), way.name))
		}
	}
	if len(used) == 0 {
		return summary.Transport + " (nothing to send)"
	}
	return fmt.Sprintf("%s (%s)", summary.Transport, strings.Join(used, ", "))
}
