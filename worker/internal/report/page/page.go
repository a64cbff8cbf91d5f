// Package page draws report.html: one page, with no script and no request to
// anywhere, that shows a run's figures, curves, use of time and config.
//
// Its size does not grow with the run: curves are averaged into a few hundred
// points as the steps stream in.
package page

import (
	_ "embed"
	"html/template"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
)

const learningRate = "Learning rate"

// Page gathers a run's lines, then writes the report.
type Page struct {
	name, config string
	summary      record.Summary
	timelines    []*trace.Timeline

	loss, lr, gradNorm, lossScale *curve
	scores                        map[string]*curve
}

// New starts the report of a finished run.
func New(name string, summary record.Summary, config string, timelines []*trace.Timeline) *Page {
	steps := summary.Steps
	return &Page{
		name: name, config: config, summary: summary, timelines: timelines,
		loss: newCurve(steps), lr: newCurve(steps), gradNorm: newCurve(steps), lossScale: newCurve(steps),
		scores: map[string]*curve{
			"test_loss": newCurve(steps), "test_accuracy": newCurve(steps), "test_auc": newCurve(steps), "test_r2": newCurve(steps), "validation_loss": newCurve(steps),
		},
	}
}

// AddStep adds a line of metrics.jsonl.
func (p *Page) AddStep(s record.Step) {
	p.loss.add(s.Step, s.Loss)
	p.lr.add(s.Step, s.LR)
	if s.GradNorm != 0 {
		p.gradNorm.add(s.Step, s.GradNorm)
	}
	if s.LossScale != 0 {
		p.lossScale.add(s.Step, s.LossScale)
	}
}

// AddEvaluation adds a line of evaluations.jsonl or validation.jsonl.
func (p *Page) AddEvaluation(e record.Evaluation) {
	for name, value := range e.All() {
		if curve := p.scores[name]; curve != nil {
			curve.add(e.Step, value)
		}
	}
}

// Write writes the page.
func (p *Page) Write(w io.Writer) error {
	// Parsed here, since every instance would pay for it at start-up.
	parsed, err := template.New("page").Funcs(template.FuncMap{"comma": humanize.Comma, "percent": percent}).Parse(layout)
	if err != nil {
		return err
	}
	return parsed.Execute(w, map[string]any{
		"Name": p.name, "Style": template.CSS(style), "Config": p.config, "Summary": p.summary,
		"Headlines": headlines(p.summary), "Details": details(p.summary),
		"Charts": p.charts(), "Time": splitTime(p.timelines),
	})
}

// charts leaves out what has a single value throughout, which the figures and the config give.
func (p *Page) charts() []chart {
	var charts []chart
	if loss := p.loss.points(); len(loss) > 0 {
		charts = append(charts, newChart("Loss", p.summary.Steps,
			series{"training", loss}, series{"validation", p.scores["validation_loss"].points()}, series{"test", p.scores["test_loss"].points()}))
	}
	for _, c := range []struct {
		title, name string
		curve       *curve
	}{
		{"Test accuracy", "test", p.scores["test_accuracy"]},
		{"Test AUC", "test", p.scores["test_auc"]},
		{"Test R²", "test", p.scores["test_r2"]},
		{learningRate, "training", p.lr},
		{"Gradient norm", "training", p.gradNorm},
		{"Loss scale", "training", p.lossScale},
	} {
		s := series{c.name, c.curve.points()}
		if low, high := valueRange(s); low < high {
			charts = append(charts, newChart(c.title, p.summary.Steps, s))
		}
	}
	return charts
}
