package nn

import "slices"

// FirstOutside returns the position of the first index that is not in [0, n),
// or -1. Indexes come from users' data, and the routines here panic on a bad one.
func FirstOutside(indexes []int32, n int) int {
	return slices.IndexFunc(indexes, func(i int32) bool { return i < 0 || int(i) >= n })
}

// Gather sets row i of y to row indexes[i] of the table.
func (e *Engine) Gather(y, table []float32, indexes []int32) {
	cols := len(y) / len(indexes)
	for i, index := range indexes {
		copy(row(y, i, cols), row(table, int(index), cols))
	}
}

// AddGatherGrad adds row i of dy to row indexes[i] of dtable, in order of i.
func (e *Engine) AddGatherGrad(dtable, dy []float32, indexes []int32) {
	cols := len(dy) / len(indexes)
	for i, index := range indexes {
		sum := row(dtable, int(index), cols)
		e.set.Add(sum, sum, row(dy, i, cols))
	}
}
