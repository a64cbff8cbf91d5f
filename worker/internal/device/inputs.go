package device

import "github.com/polaunch/polaunch/replica"

// Inputs is room for the samples of one call.
type Inputs struct {
	Samples []int
	Batch   replica.Arrays
}

// NewInputs makes room for a number of micro batches of the given size.
func (d Device) NewInputs(microBatches, size int) *Inputs {
	in := &Inputs{Samples: make([]int, microBatches*size), Batch: replica.Arrays{}}
	for name, spec := range d.Inputs() {
		if n := microBatches * Elements(spec.Shape); spec.DType == replica.Int32 {
			in.Batch[name] = replica.Array{Int32: make([]int32, n)}
		} else {
			in.Batch[name] = replica.Array{Float32: make([]float32, n)}
		}
	}
	return in
}

// Resize sets the number of samples, up to that which the room was made for.
func (in *Inputs) Resize(samples int) {
	most := cap(in.Samples)
	in.Samples = in.Samples[:samples]
	for name, a := range in.Batch {
		in.Batch[name] = replica.Array{
			Float32: a.Float32[:cap(a.Float32)/most*samples],
			Int32:   a.Int32[:cap(a.Int32)/most*samples],
		}
	}
}

// Nth returns the i-th of n equal slices.
func Nth[T any](all []T, i, n int) []T { return all[i*(len(all)/n):][:len(all)/n] }
