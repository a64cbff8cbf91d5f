package kernel

import "slices"

// The kernels of softmax and of layer normalisation take a dense matrix. A row's steps each wait for the one before,
// so short rows take each step together. No row's bits depend on the others.

// rowsAtOnce returns how many rows take a step together. They stay in the first-level cache.
func rowsAtOnce(cols int) int { return min(max(4096/cols, 1), mostRowsAtOnce) }

const mostRowsAtOnce = 32

// takesRows reports whether the assembly can take a step of several rows in one call.
func (s Set) takesRows(cols int) bool { return s != Go && cols%group == 0 && cols <= longestCall }

// AddRows adds each row of x to sum, in order.
func (s Set) AddRows(sum, x []float32) {
	cols := len(sum)
	for part := range slices.Chunk(x, rowsAtOnce(cols)*cols) {
		if s.takesRows(cols) {
			vecAddRows(s, len(part)/cols, cols, sum, sum, part)
			continue
		}
		for row := range slices.Chunk(part, cols) {
			s.Add(sum, sum, row)
		}
	}
}
