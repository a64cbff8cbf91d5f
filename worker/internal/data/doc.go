// Package data turns users' files into samples, and says which samples each step trains on.
//
// A file is decoded once into a flat blob: every sample's features, normalized,
// then the labels, then a description. One instance on each host decodes and the
// others map the same bytes (see [Share]), so a [Set] holds no copy of its own,
// and a batch is a few copies out of the blob.
//
// The training set decides the [Schema], and all other data is decoded to match it. For a table,
// learn.go makes passes over the rows, kind.go and labels.go decide each column's kind and the
// task by pure rules, and column.go turns a row into numbers.
//
// The formats are text tables, IDX, NumPy .npy and .npz, and for language models text or token
// ids. Each may be gzipped, and they are told apart by content. To add one, implement the interface
// in table.go. Errors about a file name it, with the line or sample, and are of kind fault.Input.
//
// [Order] is a pure function of the seed, the step and the position in the global
// batch, so a run's data position is its step number and nothing else.
package data
