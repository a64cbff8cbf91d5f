// Package embedding spreads embedding tables over the replicas of a job, so
// that they can be larger than a device, or than memory.
//
// A key is an int64, and belongs to replica |key % R|. One training step is:
//
//	Train   distinct keys → their owners → rows back → each sample's rows pooled
//	        (the caller runs its model, and gets the gradient of the pooled rows)
//	Update  gradients summed by key → their owners → one update for each key
//
// All tables and columns share each exchange, so a step makes three all-to-alls,
// and a fourth for the buckets' sizes unless every table has a SendCount.
//
// For one replica count, the results depend on nothing but the seed and the
// batches: a row's first value is a function of its key, and a key's gradients
// are added in the order of the samples and then of the ranks. Cache modes,
// static shapes, fixed sizes and replication never change a bit.
//
// Each replica has its own [Tables], on one goroutine. Methods that take a
// context are collective: every replica must call them in the same order. After
// an error the tables are unusable and the other replicas may be waiting, so
// abort the world, as collective.World.Each does.
//
// The package may import the collectives and package optimizer, but not the trainer.
package embedding
