// Package keyed is the recommender's input: samples that have bags of keys, some
// numbers and one of two labels. They come from a CSV file or from a generator.
//
// A file's numbers and labels are read by package data. This package adds a second
// shared blob with the keys and times.
package keyed
