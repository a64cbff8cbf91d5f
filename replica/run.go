package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/internal/suggest"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/machine"
)

// Results is what one call of Run returns. It is valid until the next call, which reuses its memory.
//
// With D steps of G micro batches on R local replicas, an output of shape S comes back as:
//
//	all      [D, G, R, S...]
//	every_n  [D/N, G, R, S...]   steps N, 2N and so on
//	final    [R, S...]           the last micro batch
//	sum      [R, S...]           summed over D and G
type Results struct {
	Outputs Arrays
	// Loss has, in training, each step's loss on each local replica, as [D, R]:
	// the mean over the step's micro batches, before its update.
	Loss []float32
	// Updates has, in training, an entry for each step.
	Updates []Update
}

// Update describes one step's weight update. It is the same on every replica.
type Update struct {
	// GradNorm is the gradients' norm before clipping. It is 0 unless clipping or automatic loss scaling measures it.
	GradNorm float64
	// LossScale is the factor that the step's backward pass used.
	LossScale float32
	// Skipped is set when automatic loss scaling dropped the update.
	Skipped bool
}

// callState is the memory of calls, kept so that they allocate nothing.
type callState struct {
	machine.Call
	collect []machine.Collect
	shapes  [][]int
	results Results
	runOne  func(ctx context.Context, local int) error
}

// Run takes up to batches_per_step steps, as many as the inputs hold. Each input is laid out
// [D][G][R][shape]: steps, micro batches, local replicas, and the shape that the graph declared.
//
// The inputs are [Arrays], or any nest of maps and slices with an [Array] at each leaf,
// whose paths are the inputs' names.
//
// After a failure in training, or a recoverable one, the executable refuses to run until it is attached anew.
func (e *Executable) Run(ctx context.Context, inputs any) (*Results, error) {
	if err := cmp.Or(e.needAttached(), e.broken); err != nil {
		return nil, err
	}
	c := &e.call
	if err := cmp.Or(e.checkFunctions(true), e.takeInputs(inputs)); err != nil {
		return nil, err
	}
	c.Seed, c.Step = e.Seed(), e.step
	err := e.takeInjected()
	if err == nil {
		err = publicError(e.eachReplica(ctx, c.runOne))
	}
	if err != nil {
		// A bad index leaves a lone inference replica as it was. Anything else may have stopped half-way.
		failure, ok := errors.AsType[*Error](err)
		if !ok || failure.Class != Plain || e.img.Program.Training() || len(e.machines) > 1 {
			e.broken = misuse("", "an earlier call failed, so the executable must be detached and attached again: %v", err)
		}
		return nil, err
	}
	e.step += c.Steps
	e.gatherResults()
	if event := e.log.Debug(); event.Enabled() {
		event.Int("step", c.Step).Int("steps", c.Steps).Int64("estimated_cycles", e.Stats().Cycles).Msg("device call")
	}
	return &c.results, nil
}

func (e *Executable) takeInjected() error {
	for step := e.step; len(e.injected) > 0 && step < e.step+e.call.Steps; step++ {
		if err, ok := e.injected[step]; ok {
			delete(e.injected, step)
			return err
		}
	}
	return nil
}

// collect applies the output mode. The loss and gradients are wanted for every micro batch.
func (e *Executable) collect(output ir.Output) machine.Collect {
	o := e.img.Options
	if output.Name == "" || output.Gradient {
		return machine.Collect{}
	}
	final := o.OutputMode == "final" || o.OutputMode == "" && e.img.Program.Training()
	return machine.Collect{Final: final, Sum: o.OutputMode == "sum", Every: o.OutputEvery}
}

func (e *Executable) newCallState(collect []machine.Collect) callState {
	o, p := e.img.Options, e.img.Program
	c := callState{collect: collect, results: Results{Outputs: Arrays{}}}
	c.Inputs = make([][]float32, len(p.Inputs))
	c.runOne = func(ctx context.Context, local int) error { return e.machines[local].Run(ctx, e.call.Call) }
	for i, output := range p.Outputs {
		shape := append(ir.Shape{len(e.machines)}, p.Values[output.Value].Shape...)
		if !collect[i].Final && !collect[i].Sum {
			shape = append(ir.Shape{o.BatchesPerStep / max(collect[i].Every, 1), o.GradientAccumulation}, shape...)
		}
		c.shapes, c.Outputs = append(c.shapes, shape), append(c.Outputs, make([]float32, shape.Len()))
	}
	return c
}

// takeInputs checks the inputs against the graph, and counts the steps that they hold.
func (e *Executable) takeInputs(inputs any) error {
	arrays, err := asArrays(inputs)
	if err != nil {
		return err
	}
	o, p, c := e.img.Options, e.img.Program, &e.call
	if err := checkInputNames(p, arrays); err != nil {
		return err
	}
	c.Steps = o.BatchesPerStep
	for i, v := range p.Inputs {
		value := &p.Values[v]
		data, err := arrays[value.Name].data(value)
		if err != nil {
			return err
		}
		perStep := o.GradientAccumulation * len(e.machines) * value.Shape.Len()
		steps := len(data) / perStep
		if len(data)%perStep != 0 || steps > o.BatchesPerStep {
			return misuse("", "input %s has %d elements; it needs %d for a step (gradient_accumulation %d × %s × %v), and a call takes up to %s",
				value.Name, len(data), perStep, o.GradientAccumulation, plural.Count(len(e.machines), "local replica"), value.Shape,
				plural.Count(o.BatchesPerStep, "step"))
		}
		if i > 0 && steps != c.Steps {
			return misuse("", "input %s holds %d steps, and %s holds %d", value.Name, steps, p.Values[p.Inputs[0]].Name, c.Steps)
		}
		c.Inputs[i], c.Steps = data, steps
	}
	return nil
}

func asArrays(inputs any) (Arrays, error) {
	if arrays, ok := inputs.(Arrays); ok || inputs == nil {
		return arrays, nil
	}
	flat := Arrays{}
	err := flatten("", inputs, func(name string, a Array) error {
		flat[name] = a
		return nil
	})
	if err != nil {
		return nil, misuse("", "input %w", err)
	}
	return flat, nil
}

func checkInputNames(p *ir.Program, arrays Arrays) error {
	for name := range arrays {
		if !slices.ContainsFunc(p.Inputs, func(v ir.ID) bool { return p.Values[v].Name == name }) {
			var valid []string
			for _, v := range p.Inputs {
				valid = append(valid, p.Values[v].Name)
			}
			return misuse("", "the graph has no input %q%s", name, suggest.Hint(name, valid))
		}
	}
	for _, v := range p.Inputs {
		if _, ok := arrays[p.Values[v].Name]; !ok {
			return misuse("", "input %s is missing", p.Values[v].Name)
		}
	}
	return nil
}

// gatherResults cuts the output buffers to the steps that were taken.
func (e *Executable) gatherResults() {
	p, c := e.img.Program, &e.call
	c.results.Updates = c.results.Updates[:0]
	for _, u := range e.machines[0].Stats().Updates {
		c.results.Updates = append(c.results.Updates, Update{GradNorm: u.GradNorm, LossScale: u.LossScale, Skipped: u.Skipped})
	}
	for i, output := range p.Outputs {
		shape := c.shapes[i]
		if how := c.collect[i]; !how.Final && !how.Sum {
			shape[0] = c.Steps / max(how.Every, 1)
		}
		data := c.Outputs[i][:ir.Shape(shape).Len()]
		if output.Name != "" {
			c.results.Outputs[output.Name] = hostArray(p.Values[output.Value].DType, shape, data)
		} else {
			c.results.Loss = meanLosses(c.results.Loss[:0], data, shape[1], shape[2])
		}
	}
}

// meanLosses appends the means over micro batches of losses laid out [steps][micros][replicas].
func meanLosses(means, losses []float32, micros, replicas int) []float32 {
	for step := range slices.Chunk(losses, micros*replicas) {
		for r := range replicas {
			sum := 0.0
			for micro := range micros {
				sum += float64(step[micro*replicas+r])
			}
			means = append(means, float32(sum/float64(micros)))
		}
	}
	return means
}
