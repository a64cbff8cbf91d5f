package page

import (
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
)

// axis maps values from low to high onto the pixels from start to end.
type axis struct {
	low, high  float64
	start, end float64
	log        bool
	step       float64 // between ticks: a difference, or on a log axis a number of decades
}

// tick is a labelled place on an axis.
type tick struct {
	At    float64
	Label string
}

// valueAxis rounds the range outwards to whole ticks.
func valueAxis(low, high, start, end float64, log bool) axis {
	if log {
		low, high = math.Log10(low), math.Log10(high)
	}
	if size := max(math.Abs(low), math.Abs(high)); high-low <= size*1e-6 {
		margin := max(size/10, 1e-9)
		low, high = low-margin, high+margin
	}
	step := roundStep((high - low) / 5)
	if log {
		step = math.Ceil(step)
	}
	return axis{math.Floor(low/step) * step, math.Ceil(high/step) * step, start, end, log, step}
}

func stepAxis(steps int, start, end float64) axis {
	high := float64(max(steps, 1))
	return axis{0, high, start, end, false, max(1, roundStep(high/6))}
}

// roundStep returns the least of 1, 2 or 5 times a power of ten that is at least x.
func roundStep(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, digit := range []float64{1, 2, 5} {
		if digit*power >= x {
			return digit * power
		}
	}
	return 10 * power
}

// at returns a value's pixel.
func (a axis) at(value float64) float64 {
	if a.log {
		value = math.Log10(value)
	}
	return math.Round((a.start+(value-a.low)/(a.high-a.low)*(a.end-a.start))*10) / 10
}

func (a axis) ticks() []tick {
	var ticks []tick
	for n := math.Round(a.low / a.step); n*a.step <= a.high+a.step/1000; n++ {
		value := n * a.step
		if a.log {
			value = math.Pow(10, value)
		}
		ticks = append(ticks, tick{a.at(value), tickLabel(value)})
	}
	return ticks
}

func tickLabel(value float64) string {
	if value == math.Trunc(value) && math.Abs(value) < 1e9 {
		return humanize.Comma(int64(value))
	}
	return strconv.FormatFloat(value, 'g', 7, 64)
}
