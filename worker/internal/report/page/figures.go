package page

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

type figure struct{ Label, Value string }

func headlines(s record.Summary) (figures []figure) {
	for _, f := range s.Figures() {
		if f.Label = strings.ToUpper(f.Label[:1]) + f.Label[1:]; f.Baseline != "" {
			f.Label += " (baseline " + f.Baseline + ")"
		}
		figures = append(figures, figure{f.Label, f.Value})
	}
	if s.FinalLoss != nil {
		figures = append(figures, figure{"Final loss", fmt.Sprintf("%#.4g", *s.FinalLoss)})
	}
	if s.BestStep > 0 {
		figures = append(figures, figure{"Best step", humanize.Comma(int64(s.BestStep))})
	}
	figures = append(figures, figure{"Steps", humanize.Comma(int64(s.Steps))})
	if s.SamplesPerSecond > 0 {
		figures = append(figures, figure{"Samples per second", record.Speed(s.SamplesPerSecond)})
	}
	return append(figures, figure{"Restarts", fmt.Sprint(s.Restarts)})
}

func details(s record.Summary) []figure {
	size := func(n int64) string { return humanize.IBytes(uint64(n)) }
	return []figure{
		{"Parameters", humanize.Comma(s.Parameters)},
		{"Global batch", humanize.Comma(int64(s.GlobalBatch))},
		{"Optimizer state per replica", size(s.OptimizerStateBytesPerReplica)},
		{"Sent through shared memory", size(s.BytesSent.SHM)},
		{"Sent over NATS", size(s.BytesSent.NATS)},
		{"Sent over TCP", size(s.BytesSent.TCP)},
		{"Transport", s.Transport},
		{"Kernels", s.Kernels},
		{"Version", s.Version},
		{"Weights, SHA-256", s.WeightsSHA256},
	}
}

func percent(share *float64) string {
	if share == nil {
		return "–"
	}
	return fmt.Sprintf("%.2f%%", 100**share)
}

// timeSplit is a bar for each replica, all to one scale.
type timeSplit struct {
	Legend []segment // over all replicas
	Bars   []bar
}

type bar struct {
	Replica     int
	Host, Total string
	Segments    []segment
}

type segment struct {
	Phase, Text string
	Width       string // in percent
}

func splitTime(timelines []*trace.Timeline) timeSplit {
	var (
		all     [trace.Phases]time.Duration
		longest time.Duration
		split   timeSplit
	)
	for _, t := range timelines {
		for phase, spent := range t.Totals {
			all[phase] += spent
		}
		longest = max(longest, sum(t.Totals))
	}
	if longest == 0 {
		return split
	}
	for phase, spent := range all {
		if spent > 0 {
			split.Legend = append(split.Legend, segment{Phase: trace.Phase(phase).String(), Text: share(spent, sum(all))})
		}
	}
	for _, t := range timelines {
		b := bar{Replica: t.Replica, Host: t.Host, Total: seconds(sum(t.Totals))}
		for phase, spent := range t.Totals {
			if spent > 0 {
				text := seconds(spent) + ", " + share(spent, sum(t.Totals))
				b.Segments = append(b.Segments, segment{trace.Phase(phase).String(), text, strings.TrimSuffix(share(spent, longest), "%")})
			}
		}
		split.Bars = append(split.Bars, b)
	}
	return split
}

func sum(phases [trace.Phases]time.Duration) (total time.Duration) {
	for _, spent := range phases {
		total += spent
	}
	return total
}

func share(part, whole time.Duration) string {
	return fmt.Sprintf("%.1f%%", 100*part.Seconds()/whole.Seconds())
}

func seconds(d time.Duration) string {
	if d >= time.Minute {
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}
