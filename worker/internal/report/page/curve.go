package page

import "math"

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
