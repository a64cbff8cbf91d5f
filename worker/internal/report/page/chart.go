package page

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// The plot's edges in the SVG's view box, which page.html sets to 520 by 250.
const (
	left, right = 52, 500
	top, bottom = 10, 226
)

// Values that span more than this factor get a log axis, unless they are a schedule that ends near 0.
const logFactor = 100

// Up to this many points, each gets a dot.
const maxDots = 40

// series is one line of a chart. Its name is also its CSS class.
type series struct {
	name   string
	points []point
}

type chart struct {
	Title       string
	Log         bool
	Left, Right float64
	X, Y        []tick
	Lines       []line
	Probes      []probe
}

type line struct {
	Name string
	Path string // of the means
	Band string // around the lowest and highest values
	Dots [][2]float64
}

// probe is a column of the chart that shows its values under the pointer.
type probe struct {
	X, From, Width float64
	Text           string
}

func newChart(title string, steps int, all ...series) chart {
	all = slices.DeleteFunc(all, func(s series) bool { return len(s.points) == 0 })
	low, high := valueRange(all...)
	c := chart{Title: title, Left: left, Right: right, Log: low > 0 && high/low > logFactor && title != learningRate}
	x, y := stepAxis(steps, left, right), valueAxis(low, high, bottom, top, c.Log)
	c.X, c.Y = x.ticks(), y.ticks()
	for _, s := range all {
		c.Lines = append(c.Lines, drawLine(s, x, y))
	}
	c.Probes = probes(all[0].points, x)
	return c
}

func valueRange(all ...series) (low, high float64) {
	low, high = math.Inf(1), math.Inf(-1)
	for _, s := range all {
		for _, p := range s.points {
			low, high = min(low, p.low), max(high, p.high)
		}
	}
	return low, high
}

func drawLine(s series, x, y axis) line {
	l := line{Name: s.name}
	var means, highs, lows []string
	for _, p := range s.points {
		at := func(value float64) string { return fmt.Sprintf("%g,%g", x.at(p.step), y.at(value)) }
		means, highs, lows = append(means, at(p.mean)), append(highs, at(p.high)), append(lows, at(p.low))
		if len(s.points) <= maxDots {
			l.Dots = append(l.Dots, [2]float64{x.at(p.step), y.at(p.mean)})
		}
	}
	l.Path = strings.Join(means, " ")
	if !slices.Equal(highs, lows) {
		slices.Reverse(lows)
		l.Band = strings.Join(append(highs, lows...), " ")
	}
	return l
}

func probes(points []point, x axis) []probe {
	all := make([]probe, len(points))
	from := float64(left)
	for i, p := range points {
		to := float64(right)
		if i+1 < len(points) {
			to = x.at((p.step + points[i+1].step) / 2)
		}
		all[i] = probe{x.at(p.step), from, math.Round((to-from)*10) / 10, fmt.Sprintf("step %.0f: %.4g", p.step, p.mean)}
		from = to
	}
	return all
}

const maxPoints = 300

// point stands for a run of steps.
type point struct {
	step, mean, low, high float64
	count                 int
}

// curve averages values into at most maxPoints points of equally many steps.
type curve struct {
	stride  int
	buckets [maxPoints]point
}

func newCurve(steps int) *curve { return &curve{stride: max(1, (steps+maxPoints-1)/maxPoints)} }

func (c *curve) add(step int, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return
	}
	p := &c.buckets[min(max(step-1, 0)/c.stride, maxPoints-1)]
	if p.count++; p.count == 1 {
		p.low, p.high = value, value
	}
	p.step += (float64(step) - p.step) / float64(p.count)
	p.mean += (value - p.mean) / float64(p.count)
	p.low, p.high = min(p.low, value), max(p.high, value)
}

func (c *curve) points() []point {
	var points []point
	for _, p := range c.buckets {
		if p.count > 0 {
			points = append(points, p)
		}
	}
	return points
}
