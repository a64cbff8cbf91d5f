// Package store keeps fixed-width rows of float32 by slot number, in memory, on
// disk, or in a cache in front of either. Caches stack, which gives a table's
// three modes:
//
//	hbm  Memory
//	ddr  Cache → Memory
//	ssd  Cache → Cache → Disk
//
// A row is only ever copied between tiers, so the mode cannot change a bit.
// The package knows nothing of keys or replicas, and is for one goroutine.
package store
