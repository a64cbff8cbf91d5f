// Package onnx turns an ONNX file into ops of a [replica.Graph], which can then be trained.
//
//	model, err := onnx.Open("net.onnx")
//	...
//	g := replica.NewGraph()
//	scores := model.Logits(g.Input("images", replica.Float32, 32, 3, 32, 32))
//	g.Minimize(scores.CrossEntropy(g.Input("labels", replica.Int32, 32)).Mean(), optimizer.Config{Type: optimizer.AdamW})
//
// The file holds a forward pass with one input, whose first axis is the batch. docs/onnx.md has the rest for users.
//
// Reading a file goes in three steps:
//
//	internal/format   decodes the protocol buffers
//	this package      checks the graph, decides which tensors are trained, and writes each node in terms of expr
//	internal/expr     folds constants, fuses patterns, and emits the device's ops
//
// To add an operator, add its rule to the table of one of the files op_*.go, and its name to docs/onnx.md.
// ONNX's own tests of it then run.
package onnx
