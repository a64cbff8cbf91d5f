package data

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/internal/safetensors"
)

// Split holds out a share of the samples. Both parts are views of s.
//
// Of a table it takes evenly spaced rows in the order of their labels, so that even
// a few have the whole's mix of classes or spread of numbers. Of a text it takes the end.
func (s *Set) Split(held float64, seed uint64, share Share) (train, validation *Set, err error) {
	n, k := s.Len(), int(math.Round(held*float64(s.Len())))
	if k == 0 || k == n {
		return nil, nil, fault.Inputf("data.validation is %v, which of the %d samples in %s leaves none on one side", held, n, s.Path())
	}
	blob, err := share.Blob([]any{s.Fingerprint(), n, k, seed}, func(w io.Writer) error {
		_, err := w.Write(safetensors.Bytes(s.splitRows(k, seed)))
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	rows := safetensors.View[int32](blob)
	train, validation = new(*s), new(*s)
	train.rows, validation.rows = rows[:n-k], rows[n-k:]
	train.about.Fingerprint += fmt.Sprint(" less ", k)
	return train, validation, nil
}

// splitRows returns the rows to train on, then the k to hold out, each in the file's order.
func (s *Set) splitRows(k int, seed uint64) []int32 {
	n := s.Len()
	held := make([]bool, n)
	if s.Schema().Context > 0 {
		for i := range k {
			held[n-1-i] = true
		}
	} else {
		type row struct {
			label       float32
			rank, index int32
		}
		order, shuffled := make([]row, n), random.New(seed, random.Shuffle, 0, 1).Permutation(n)
		for i := range order {
			order[i] = row{s.Label(i), int32(shuffled.At(i)), int32(i)}
		}
		slices.SortFunc(order, func(a, b row) int { return cmp.Or(cmp.Compare(a.label, b.label), cmp.Compare(a.rank, b.rank)) })
		for i := range k {
			held[order[(2*i+1)*n/(2*k)].index] = true
		}
	}
	rows := make([]int32, 0, n)
	for _, part := range []bool{false, true} {
		for i := range held {
			if held[i] == part {
				rows = append(rows, int32(i))
			}
		}
	}
	return rows
}
