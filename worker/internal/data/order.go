package data

import (
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/random"
)

// Order says which sample stands at each position of each step's global batch.
// It has no state, so any replica can ask about any step.
type Order struct {
	samples, batch int
	seed           uint64
	shuffle        bool
}

// NewOrder returns the order in which samples are trained on. Each epoch is a new
// shuffle, or the file's order, and drops its last partial batch.
func NewOrder(samples, globalBatch int, seed uint64, shuffle bool) (Order, error) {
	if globalBatch < 1 || globalBatch > samples {
		return Order{}, fault.Inputf("the training data has %d samples, which do not fill one global batch of %d; use a smaller batch or fewer replicas", samples, globalBatch)
	}
	return Order{samples, globalBatch, seed, shuffle}, nil
}

// StepsPerEpoch returns the number of whole batches in the data.
func (o Order) StepsPerEpoch() int { return o.samples / o.batch }

// Fill sets dst to the samples from position first on in the global batch of a step (from 0).
func (o Order) Fill(dst []int, step, first int) {
	epoch, start := step/o.StepsPerEpoch(), step%o.StepsPerEpoch()*o.batch+first
	shuffled := random.New(o.seed, random.Shuffle, uint64(epoch), 0).Permutation(o.samples)
	for i := range dst {
		if dst[i] = start + i; o.shuffle {
			dst[i] = shuffled.At(start + i)
		}
	}
}
