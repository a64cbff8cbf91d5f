// Package memfile makes the files through which processes share memory. Such a
// file has no path, so nothing of it outlives the last process that has it open.
//
// It imports only golang.org/x/sys.
package memfile
