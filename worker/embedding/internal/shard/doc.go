// Package shard is one replica's part of one embedding table: which keys have
// rows, when a key earns or loses one, and how a row is updated.
//
// A row is the key's weights followed by its optimizer state, so the state
// moves with it through the tiers of package store. Slots are handed out in the
// order in which keys arrive and show in no result.
//
// The package sends nothing, and is for one goroutine.
package shard
