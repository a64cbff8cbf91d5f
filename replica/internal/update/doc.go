// Package update is the weight update of one replica: everything between the
// backward pass and the next forward pass.
//
// Weights and gradients each lie in one flat buffer from the collective
// allocator, every tensor starting on a block of 256 elements. The gradient
// buffer is cut into buckets, and each bucket into one share for each replica:
//
//	tensors  | a          | b | c                    | d     |
//	buckets  |  2  |         1          |         0          |
//	shares   |r0|r1|   r0     |   r1    |   r0    |    r1    |
//
// Buckets count from the end, where the backward pass finishes first. A sharded
// step reduce-scatters each bucket, updates the replica's own shares, and
// all-gathers the weights. An unsharded one all-reduces, and updates everything.
// With sharding, the replicas of a host have one buffer of weights in common, so
// the all-gather copies only what comes from other hosts.
//
// Both give the same bits, for any bucket size. The sum over replicas is the
// canonical one, an element's update does not depend on where a slice was cut,
// random rounding is keyed by the element's index in its tensor, and a norm adds
// its blocks' sums in block order, whoever computed them.
//
// A [Plan] is pure and is made at compile time. An [Updater] runs it, and
// allocates nothing in a step:
//
//	u.Begin(seed, step)
//	for each micro batch, for each tensor i:
//		add the gradient of u.LossScale() x loss into u.Gradient(i)
//		u.Accumulated(i, micro)
//	u.Finish(ctx, overflowed)
//
// The package may import the collectives, the kernels, ir, threadpool and package optimizer.
package update
