package replica

import (
	"context"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Spec is the type and shape of a tensor.
type Spec struct {
	DType DType
	Shape []int
}

// Call is what a host callback or a custom op works on. The arrays are the same
// buffers in every call; those to be filled start as zeros.
type Call struct {
	// Replica is the global index of the caller. Replicas and pipeline stages call concurrently.
	Replica int
	// Step counts from 0, and MicroBatch from 0 within the step.
	Step, MicroBatch int
	Inputs, Outputs  []Array
	// In a custom op's gradient, OutputGradients are given, and InputGradients are to be filled.
	OutputGradients, InputGradients []Array
}

// HostFunc is Go code that runs in the middle of a graph. Its context ends at the op_timeout.
// Returning an [*Error] chooses the class of the failure.
type HostFunc func(ctx context.Context, call *Call) error

// HostCallback calls the function that [Executable.RegisterCallback] gives for id, once for each
// micro batch, and returns the tensors that it fills. No gradient flows through it.
func (g *Graph) HostCallback(id string, inputs []Tensor, outputs ...Spec) []Tensor {
	return g.hostOp(ir.HostCallback, id, inputs, outputs)
}

// CustomOp is an op written in Go.
type CustomOp struct {
	// Name identifies the functions; a graph keeps the last op that it was given under each name.
	Name string
	// Forward fills the call's Outputs.
	Forward HostFunc
	// Gradient fills the call's InputGradients. It may be nil if no gradient flows through the op.
	Gradient HostFunc
}

// Custom applies a custom op and returns its outputs.
func (g *Graph) Custom(op CustomOp, inputs []Tensor, outputs ...Spec) []Tensor {
	if op.Forward == nil || len(outputs) == 0 {
		g.failf("custom op %q needs a Forward function and at least one output", op.Name)
	}
	g.customOps[op.Name] = op
	return g.hostOp(ir.Custom, op.Name, inputs, outputs)
}

func (g *Graph) hostOp(kind ir.Kind, id string, inputs []Tensor, outputs []Spec) []Tensor {
	if id == "" {
		g.failf("%s: the name is empty", kind)
	}
	types := make([]ir.Type, len(outputs))
	for i, o := range outputs {
		types[i] = ir.Type{DType: ir.DType(o.DType), Shape: slices.Clone(o.Shape)}
	}
	results := slices.Repeat([]Tensor{g.invalid()}, len(outputs))
	if !g.owns(inputs...) {
		return results
	}
	if first := g.emit(kind, ir.Attrs{Function: id}, inputs, types...); g.err == nil {
		for i := range results {
			results[i].id = first.id + ir.ID(i)
		}
	}
	return results
}
