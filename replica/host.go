package replica

import (
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/machine"
	"github.com/polaunch/polaunch/replica/internal/ops"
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
	return g.hostOp(ops.HostCallback, id, inputs, outputs)
}

// CustomOp is an op written in Go.
type CustomOp struct {
	// Name is what messages call the op. When a graph is given different functions under one name,
	// it keeps them all, and calls the later ones NAME#2, NAME#3 and so on.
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
	id := op.idAmong(g.customOps)
	g.customOps[id] = op
	return g.hostOp(ops.Custom, id, inputs, outputs)
}

// idAmong returns the id that op has among the known ops, or else the first free one.
func (op CustomOp) idAmong(known map[string]CustomOp) string {
	// Go does not compare functions. Two with the same closure are the same; others may differ.
	same := func(f, g HostFunc) bool {
		return *(*unsafe.Pointer)(unsafe.Pointer(&f)) == *(*unsafe.Pointer)(unsafe.Pointer(&g))
	}
	for n, id := 2, op.Name; ; n, id = n+1, fmt.Sprintf("%s#%d", op.Name, n) {
		if other, taken := known[id]; !taken || same(other.Forward, op.Forward) && same(other.Gradient, op.Gradient) {
			return id
		}
	}
}

func (g *Graph) hostOp(kind ir.Kind, id string, inputs []Tensor, outputs []Spec) []Tensor {
	if id == "" {
		g.failf("%s: the name is empty", kind)
	}
	types := make([]ir.Type, len(outputs))
	for i, o := range outputs {
		types[i] = typeOf(o.DType, o.Shape)
	}
	results := slices.Repeat([]Tensor{g.invalid()}, len(outputs))
	if first := g.apply(kind, ir.Attrs{Function: id}, inputs, types...); g.err == nil {
		for i := range results {
			results[i].id = first.id + ir.ID(i)
		}
	}
	return results
}

// RegisterCallback gives the function behind [Graph.HostCallback]'s id.
func (e *Executable) RegisterCallback(id string, f HostFunc) { e.callbacks[id] = f }

// RegisterCustomOp gives a loaded executable the functions of a custom op. A compiled one has them from its graph.
// If the graph had different ops of one name, register them in the order in which it first used them.
func (e *Executable) RegisterCustomOp(op CustomOp) {
	id := op.idAmong(e.customOps)
	if !slices.ContainsFunc(e.img.Program.Ops, func(o ir.Op) bool { return o.Kind == ops.Custom && o.Function == id }) {
		id = op.Name
	}
	e.customOps[id] = op
}

func (e *Executable) function(op *ir.Op) HostFunc {
	switch op.Kind {
	case ops.HostCallback:
		return e.callbacks[op.Function]
	case ops.Custom:
		return e.customOps[op.Function].Forward
	default:
		return e.customOps[op.Function].Gradient
	}
}

// checkFunctions looks for Go code that is missing. Callbacks may be until the first run.
func (e *Executable) checkFunctions(running bool) error {
	for i := range e.img.Program.Ops {
		switch op := &e.img.Program.Ops[i]; {
		case op.Function == "" || e.function(op) != nil:
		case op.Kind == ops.Custom:
			return misuse(op.Source, "custom op %q is not registered; call RegisterCustomOp", op.Function)
		case op.Kind == ops.CustomGrad:
			return misuse(op.Source, "custom op %q lies between a weight and the loss, and has no Gradient", op.Function)
		case running:
			return misuse(op.Source, "host callback %q is not registered; call RegisterCallback", op.Function)
		}
	}
	return nil
}

// hostBinder presents an op's host buffers to one replica's calls as a [Call].
func (e *Executable) hostBinder(replica int) func(op *ir.Op, in, out [][]float32) machine.HostFunc {
	arrays := func(values []ir.ID, buffers [][]float32) []Array {
		all := make([]Array, len(values))
		for i, v := range values {
			t := e.img.Program.Values[v].Type
			all[i] = hostArray(t.DType, append([]int{}, t.Shape...), buffers[i])
		}
		return all
	}
	return func(op *ir.Op, in, out [][]float32) machine.HostFunc {
		call := &Call{Replica: replica, Inputs: arrays(op.In, in), Outputs: arrays(op.Out, out)}
		if op.Kind == ops.CustomGrad {
			given, inputs := call.Inputs, len(out)
			outputs := (len(given) - inputs) / 2
			call.InputGradients = call.Outputs
			call.Inputs, call.Outputs, call.OutputGradients = given[:inputs], given[inputs:][:outputs], given[inputs+outputs:]
		}
		return func(ctx context.Context, step, micro int) error {
			call.Step, call.MicroBatch = step, micro
			return e.function(op)(ctx, call)
		}
	}
}
