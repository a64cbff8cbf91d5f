// Package array streams the rows of IDX and NumPy arrays. A row is everything
// under one index of the first dimension.
//
// A header's claims are held against the size of its file before anything is
// allocated for them. Every error names the file and is of kind fault.Input.
package array
