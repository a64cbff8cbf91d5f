// Package expr is the importer's algebra: a few operations on tensors of known shape, in which every ONNX operator is written.
//
// An operation does one of three things when it is called. If its operands are constants, it computes the result.
// If it completes a pattern such as attention or GELU, it returns the fused operation. Otherwise it records
// how to add itself to a graph of package replica, which [Builder.Emit] does for those that the output needs.
//
// Emitting hides two things from the operators' rules:
//
//   - The order of a tensor's axes in memory. A transpose only renames axes, and data moves when an op needs another order.
//     So a convolutional network stays in the device's order from its first layer to its last.
//   - A batch size that the file fixes. Each tensor has a hidden first axis along which that many samples repeat,
//     so a file that was exported for one sample runs on any micro batch.
//
// A mistake in a file panics with an [Error], which [Catch] turns back into a result.
package expr
