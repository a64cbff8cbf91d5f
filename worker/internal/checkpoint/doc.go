// Package checkpoint stores a run's state so that any layout of replicas can load it.
//
// State is a set of named tensors. Each instance holds some ranges of them, the
// pieces, and writes those as one safetensors file, its part; so no process
// gathers the optimizer's state. A reader names the ranges that it wants, and a
// [Loader] fills them from whichever parts overlap. An in-memory snapshot is one
// part that never reaches the disk.
//
//	checkpoints/step-00000500/
//		part-0000.safetensors
//		part-0001.safetensors
//		tables-0000.safetensors   each replica's rows, if the model has embedding tables
//		manifest.json
//
// The manifest lists every part with its SHA-256, and carries its own. Renaming
// it into place is the one commit point: a folder without it is not a checkpoint.
// Removal starts with the manifest for the same reason.
package checkpoint
