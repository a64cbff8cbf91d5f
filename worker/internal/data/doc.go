// Package data turns users' files into samples, and says which samples each step trains on.
//
// A file is decoded once into a flat blob: every sample's features, normalized,
// then the labels, then a description. One instance on each host decodes and the
// others map the same bytes (see [Share]), so a [Set] holds no copy of its own,
// and a batch is a few copies out of the blob.
//
// The training set decides the [Schema]: the columns, their means and deviations,
// and the classes. Test and inference data are decoded to match it.
//
// The formats are CSV, IDX, NumPy .npy and .npz, and plain bytes for language
// models, each with or without gzip, and told apart by content. Errors about a
// file name it, with the line or sample, and are of kind fault.Input.
//
// [Order] is a pure function of the seed, the step and the position in the global
// batch, so a run's data position is its step number and nothing else.
package data
