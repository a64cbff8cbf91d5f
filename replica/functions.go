package replica

import (
	"context"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/machine"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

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
