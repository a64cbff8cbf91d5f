package update

import (
	"cmp"

	"github.com/polaunch/polaunch/replica/optimizer"
)

// Automatic loss scaling. The bounds keep the scale and its inverse normal float32 numbers.
const (
	initialScale = 0x1p16
	minScale     = 0x1p-24
	maxScale     = 0x1p32
	growthSteps  = 2000
)

// Counters is the state that is not a tensor. It is the same on all replicas.
type Counters struct {
	// Updates counts the steps that were not skipped.
	Updates int
	// LossScale and CleanSteps belong to automatic loss scaling, and are 0 until it has run.
	LossScale  float64
	CleanSteps int
}

func (c *Counters) scale(s optimizer.LossScaling) float64 {
	if s == optimizer.AutoLossScaling {
		return cmp.Or(c.LossScale, initialScale)
	}
	return cmp.Or(float64(s), 1)
}

// adapt moves the automatic scale after a step.
func (c *Counters) adapt(overflowed bool) {
	c.LossScale = c.scale(optimizer.AutoLossScaling)
	c.CleanSteps++
	switch {
	case overflowed:
		c.LossScale, c.CleanSteps = max(c.LossScale/2, minScale), 0
	case c.CleanSteps >= growthSteps:
		c.LossScale, c.CleanSteps = min(c.LossScale*2, maxScale), 0
	}
}
