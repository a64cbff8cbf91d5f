package session

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// Summarize fills in what the summaries of training and inference have in common.
func (s *Session) Summarize(ctx context.Context, d device.Device, kernels string, result record.Result) (record.Summary, error) {
	sent, err := s.Sent(ctx)
	if err != nil {
		return record.Summary{}, err
	}
	stateBytes := []int64{int64(d.Stats().OptimizerStateBytes)}
	err = collective.AllReduce(ctx, s.Peers, stateBytes, collective.Max)
	return record.Summary{
		Version: version.Release, Model: s.Config.Model.Type, Parameters: int64(d.Parameters()),
		Hosts: s.In.Hosts(), Instances: s.In.Count(), Replicas: s.In.Replicas(), Restarts: s.In.Attempt(),
		Result: result, Transport: string(s.In.Transport()), Kernels: kernels,
		BytesSent: sent, OptimizerStateBytesPerReplica: stateBytes[0],
	}, err
}

// PrintResults prints a run's last lines.
func (s *Session) PrintResults(summary record.Summary) {
	var text strings.Builder
	width := len("test accuracy ")
	if summary.TestLoss == nil && summary.ValidationLoss != nil {
		width = len("validation accuracy ")
	}
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-*s %s\n", width, label, fmt.Sprintf(format, args...))
	}
	if summary.FinalLoss != nil {
		line("final loss", "%.4g", *summary.FinalLoss)
	}
	if summary.BestStep > 0 {
		line("best step", "%d of %d", summary.BestStep, summary.Steps)
	}
	var baseline []string
	for _, f := range summary.Figures() {
		if _, measure, _ := strings.Cut(f.Label, " "); f.Baseline != "" {
			baseline = append(baseline, measure+" "+f.Baseline)
		}
	}
	if baseline != nil {
		line("baseline", "%s", strings.Join(baseline, ", "))
	}
	for _, f := range summary.Figures() {
		line(f.Label, "%s", f.Value)
	}
	var rows int64
	for _, table := range summary.Tables {
		rows += table.Rows
	}
	if len(summary.Tables) > 0 {
		line("embeddings", "%s rows in %s", humanize.Comma(rows), plural.Count(len(summary.Tables), "table"))
	}
	line("speed", "%s samples/s", record.Speed(summary.SamplesPerSecond))
	line("transport", "%s", describeTraffic(summary))
	line("weights", "sha256 %s", summary.WeightsSHA256)
	if s.Mode == config.Inference {
		line("predictions", "%s, in %s", plural.Count(summary.Samples, "sample"), filepath.Join(s.Out, record.PredictionsFile))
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
