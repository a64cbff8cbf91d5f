package page

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

func render(t *testing.T, p *Page) string {
	t.Helper()
	var out strings.Builder
	if err := p.Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestPage(t *testing.T) {
	const steps, markup = 200_000, "<script>alert(1)</script>"
	summary := record.Summary{
		Steps: steps, Hosts: 2, Result: record.Result{Scores: record.Scores{TestAccuracy: new(0.975)}},
		Tables: []record.Table{{Name: markup, Rows: 12345, DeviceHitRate: new(0.5)}},
	}
	p := New(markup, summary, "label: "+markup, []*trace.Timeline{
		{Host: markup, Totals: [trace.Phases]time.Duration{3 * time.Second, time.Second}},
		{Replica: 1, Totals: [trace.Phases]time.Duration{trace.Input: time.Second}},
	})
	for step := 1; step <= steps; step++ {
		p.AddStep(record.Step{Step: step, Loss: 1 / float64(step), LR: 0.1, GradNorm: float64(step % 7)})
	}
	p.AddStep(record.Step{Step: steps, Loss: math.NaN(), LR: 0.1})
	page := render(t, p)
	for _, want := range []string{"97.50%", "log scale", "Gradient norm", "12,345", "50.00%", "compute 60.0%", `class="input" style="width:25.0%"`} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	for _, unwanted := range []string{"<script", "http:", "https:", "NaN", "ZgotmplZ", learningRate} {
		if strings.Contains(page, unwanted) {
			t.Errorf("the page has %q", unwanted)
		}
	}
	if len(page) > 200<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
}

func TestRunOfNothing(t *testing.T) {
	if page := render(t, New("run", record.Summary{}, "", []*trace.Timeline{{}})); strings.Contains(page, "<svg") || strings.Contains(page, "NaN") {
		t.Error(page)
	}
}

func TestCurveKeepsSpikes(t *testing.T) {
	c := newCurve(3 * maxPoints)
	for step, value := range []float64{1, 10, 1, 2} {
		c.add(step+1, value)
	}
	if got := fmt.Sprint(c.points()); got != "[{2 4 1 10 3} {4 2 2 2 1}]" {
		t.Errorf("got %s", got)
	}
}

func TestAxisHoldsAnyRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := float64(rapid.Float32().Draw(t, "a")), float64(rapid.Float32().Draw(t, "b"))
		low, high := min(a, b), max(a, b)
		y := valueAxis(low, high, 0, 100, low > 0 && high/low > logFactor)
		if ticks := len(y.ticks()); ticks < 2 || ticks > 8 || !(y.at(low) >= 0 && y.at(high) <= 100) {
			t.Fatalf("%d ticks, and the values at %v and %v", ticks, y.at(low), y.at(high))
		}
	})
}
